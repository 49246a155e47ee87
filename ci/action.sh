#!/usr/bin/env bash
# The main step of action.yml, which gives its inputs as variables.
set -euo pipefail

mapfile -t targets < <(grep . <<<"${TARGETS:-}")
mapfile -t options < <(grep . <<<"${TARGET_OPTIONS:-}")
shared=(--seed "$GITHUB_RUN_ID")
[[ ${ALLOW_INCOMPLETE:-} != true ]] || shared+=(--allow-incomplete)

give_up() {
  echo "kernfuzz: $1" >&2
  exit 2
}

nightly() {
  [[ -z ${CORPUS:-} ]] || shared+=(--corpus "$CORPUS")
  [[ -z ${KNOWN:-} ]] || shared+=(--known "$KNOWN")
  exec "$KERNFUZZ_PROGRAM" nightly "${targets[@]}" "${shared[@]}" --time "${TIME:-30m}" \
    --shard "${SHARD:-1/1}" --out "$OUT" --pool "$POOL" -- "${options[@]}"
}

# A rejection counts for more than a file that could not be verified.
verify() {
  local i status worst=0 stem
  [[ -n ${BASE:-} ]] || give_up "verify needs a pull request, or the input base"
  # A checkout has only its newest commit, unless it was asked for more.
  git cat-file -e --end-of-options "$BASE^{commit}" 2>/dev/null ||
    git fetch --quiet --depth=1 --end-of-options origin "$BASE" ||
    give_up "the base revision could not be fetched"
  # Findings are saved beside a copy of the corpus, and so end up in the artifact.
  mkdir -p "$OUT/findings"
  [[ -z ${CORPUS:-} ]] || cp -RL -- "$CORPUS/." "$OUT/findings"
  : >"$OUT/summary.md"
  for i in "${!targets[@]}"; do
    stem=$OUT/verify-$((i + 1)) status=0
    "$KERNFUZZ_PROGRAM" verify --before "$BASE" "${shared[@]}" --time "${TIME:-2m}" \
      --corpus "$OUT/findings" --json "$stem.json" --junit "$stem.xml" --markdown "$stem.md" \
      --html "$stem.html" --sarif "$stem.sarif" "${options[@]}" "${targets[i]}" || status=$?
    [[ ! -f $stem.md ]] || cat "$stem.md" >>"$OUT/summary.md"
    ((status == 0 || worst == 1)) || worst=$status
  done
  # Code scanning takes one run of a tool for each upload.
  python3 - "$OUT/findings.sarif" "$OUT"/verify-*.sarif <<'END' || true
import json, sys
logs = [json.load(open(path)) for path in sys.argv[2:]]
for log in logs[1:]:
    for key in ("results", "invocations"):
        logs[0]["runs"][0][key] += log["runs"][0][key]
json.dump(logs[0], open(sys.argv[1], "w"))
END
  exit "$worst"
}

((${#targets[@]} > 0)) || give_up "the input targets is empty"
case $MODE in
  nightly | verify) "$MODE" ;;
  *) give_up "the input mode must be nightly or verify" ;;
esac
