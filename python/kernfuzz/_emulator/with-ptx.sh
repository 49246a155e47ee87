#!/bin/sh
# with-ptx.sh NVCC ARGUMENT...: runs nvcc so that it makes what the emulator needs, whichever
# architectures were asked for: PTX with lines, and links to the shared runtime. No ptxas runs.
set -euf

target=${KERNFUZZ_NVCC_TARGET:-80}
code=compute_$target runtime=shared lines=-lineinfo
# shellcheck disable=SC2086 # nvcc splits these at spaces too.
{
  set -- "$@" ${NVCC_APPEND_FLAGS:-}
  compiler=$1
  shift
  if [ "${compiler##*/}" = nvcc ]; then
    set -- ${NVCC_PREPEND_FLAGS:-} "$@"
    unset NVCC_PREPEND_FLAGS
  fi
  unset NVCC_APPEND_FLAGS
}

# Each argument is taken from the front, and put back at the end if it stays.
value_of=
for argument; do
  shift
  if [ -n "$value_of" ]; then
    case $value_of in
      runtime) if [ "$argument" = none ]; then runtime=none; fi ;;
      tool) set -- "$@" "$argument" ;;
    esac
    value_of=
    continue
  fi
  case $argument in
    -gencode | --generate-code | -arch | --gpu-architecture | -code | --gpu-code)
      value_of=architecture
      continue
      ;;
    -cudart | --cudart)
      value_of=runtime
      continue
      ;;
    -cudart=none | --cudart=none)
      runtime=none
      continue
      ;;
    -gencode=* | --generate-code=* | -arch=* | --gpu-architecture=* | -code=* | --gpu-code=* | \
      -cudart=* | --cudart=*) continue ;;
    -lcudart_static) argument=-lcudart ;;
    -Xcompiler | --compiler-options | -Xlinker | --linker-options | -Xptxas | --ptxas-options)
      value_of=tool
      ;;
    -G | --device-debug | -lineinfo | --generate-line-info) lines= ;;
    # A cubin holds machine code by definition. With -lineinfo it holds its PTX too.
    -cubin | --cubin) code=sm_$target ;;
  esac
  set -- "$@" "$argument"
done

exec "$compiler" "$@" "-gencode=arch=compute_$target,code=$code" "-cudart=$runtime" ${lines:+"$lines"}
