#!/bin/sh
# Stands for compute-sanitizer. As that does, it reports some time after its program has ended.
# SANITIZER_ENDING is the shell command that it then runs, with the --error-exitcode in $found.
echo "$@" >"${SANITIZER_LOG:-/dev/null}"
while [ "${1#--}" != "$1" ]; do
  # shellcheck disable=SC2034
  if [ "$1" = --error-exitcode ]; then found=$2; fi
  shift 2
done
"$@"
status=$?
sleep 0.1
eval "${SANITIZER_ENDING:-}"
exit $status
