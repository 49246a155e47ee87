#!/usr/bin/env bash
# fuzz.sh FUZZER PARSER FOLDER [libFuzzer's flags]: fuzzes one parser from its seeds. FOLDER keeps
# the inputs that were found, and any that crashes; if it is "", the run starts afresh.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
fuzzer=$1 parser=$2 folder=$3
shift 3

case $parser in
  case_file) seeds=("$here/../../corpus") ;;
  *) seeds=("$here/seeds/$parser") ;;
esac
crashes=$folder/
if [[ -z $folder ]]; then
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
fi
[[ $crashes == / ]] && crashes=$(dirname "$fuzzer")/
mkdir -p "$folder/inputs"
"$fuzzer" "--parser=$parser" -max_len=4096 -timeout=120 -rss_limit_mb=6000 -reload=0 \
  "-dict=$here/tokens.dict" "-artifact_prefix=$crashes" "$@" "$folder/inputs" "${seeds[@]}"
