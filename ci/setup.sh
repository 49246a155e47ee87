# shellcheck shell=bash
# Sourced by the launcher and the CI scripts: finds or creates the toolchain, and builds.
# Progress goes to stderr, so that stdout carries only the program's own output.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
env_dir=$root/build/env
env_file=$root/environment.yml
builds_of_env=("$root/build/release" "$root/build/sanitize")

give_up() {
  printf 'kernfuzz: %s\n' "$1" >&2
  exit 3
}

find_conda() {
  local tool
  for tool in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
    if [[ -n $tool ]] && command -v "$tool"; then return; fi
  done
  return 1
}

# The stamp holds the folder too, because a conda environment does not survive a move.
wanted_stamp() { printf '%s\n%s' "$root" "$(<"$env_file")"; }

has_environment() { [[ -f $env_dir/.stamp && $(<"$env_dir/.stamp") == "$(wanted_stamp)" ]]; }

create_environment() {
  local conda=$1 create=(env create)
  [[ ${conda##*/} == micromamba ]] && create=(create --override-channels --channel conda-forge)
  echo "kernfuzz: creating the environment in $env_dir (once; up to 4 GB)" >&2
  rm -rf "$env_dir" "${builds_of_env[@]}"
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    "$conda" "${create[@]}" --quiet --prefix "$env_dir" --file "$env_file" >&2 </dev/null ||
    give_up "$conda could not create the environment from environment.yml; its error is above"
  wanted_stamp >"$env_dir/.stamp"
}

nothing_to_build_with() {
  give_up "cannot build: found no micromamba, mamba or conda, and $1.
Install micromamba, which gets everything else, or these system packages (Debian's names):
  g++ cmake ninja-build librapidcheck-dev libcli11-dev nlohmann-json3-dev libfmt-dev libdlpack-dev
  and, if wanted, libzip-dev (.pt and .npz files) and libhwy-dev (the cpu.* targets)"
}

# Sets `missing`.
has_system_tools() {
  for missing in cmake ninja "${CXX:-c++}"; do command -v "$missing" >/dev/null || return; done
}

# Sets `toolchain` to "conda" or "system", and `tools` to the prefix of cmake and ninja.
choose_toolchain() {
  local conda
  toolchain=conda tools=$env_dir/bin/
  has_environment && return
  if conda=$(find_conda); then
    create_environment "$conda"
    return
  fi
  toolchain=system tools=
  has_system_tools || nothing_to_build_with "no $missing"
}

# Sets `missing` if it fails for lack of packages.
try_to_configure() {
  local options=(-G Ninja -S "$root" -B "$build_dir") log=$build_dir/configure.log
  [[ -f $build_dir/build.ninja ]] && return
  [[ $flavour == sanitize ]] && options+=(-DKERNFUZZ_SANITIZE=ON)
  [[ $flavour == manylinux ]] && options+=(-DKERNFUZZ_MANYLINUX=ON "-DCUDAToolkit_ROOT=$env_dir")
  [[ $toolchain == conda ]] && options+=(
    "-DCMAKE_CXX_COMPILER=${tools}clang++" "-DCMAKE_MAKE_PROGRAM=${tools}ninja"
    "-DCMAKE_PREFIX_PATH=$env_dir" "-DPython3_EXECUTABLE=${tools}python")
  mkdir -p "$build_dir"
  if "${tools}cmake" "${options[@]}" >"$log" 2>&1; then
    sed -n 's/^-- \(kernfuzz: \)/\1/p' "$log" >&2
    return
  fi
  rm -f "$build_dir/CMakeCache.txt" "$build_dir/build.ninja"
  missing=$(sed -n 's/^ *Missing packages: //p' "$log")
  return 1
}

lock_build() {
  mkdir -p "$root/build" || give_up "cannot write to $root/build"
  exec 9>"$root/build/.lock"
  if command -v flock >/dev/null; then flock 9; fi
}

# prepare release|sanitize: sets `build_dir`, and holds a lock on it until `build` ends.
prepare() {
  flavour=$1
  lock_build
  choose_toolchain
  build_dir=$root/build/$flavour
  [[ $toolchain == system ]] && build_dir+=-system
  try_to_configure && return
  [[ $toolchain == system && -n $missing ]] && nothing_to_build_with "no $missing"
  cat "$build_dir/configure.log" >&2
  give_up "CMake could not configure the build; its error is above"
}

# environment.yml without PyTorch and the test tools.
packages_of_wheel() {
  sed -E '/# Kernels under test/,$ { /- (libhwy|benchmark)=/!d }' "$root/environment.yml"
}

# As `prepare release`, but it downloads as little as it can: it takes the environment if that is
# there, then the system's packages, and only then creates one, without PyTorch and the test tools.
prepare_for_wheel() {
  if ! has_environment; then
    lock_build
    flavour=release toolchain=system tools='' build_dir=$root/build/release-system
    has_system_tools && try_to_configure && return
    env_file=$root/build/wheel-environment.yml
    packages_of_wheel >"$env_file"
  fi
  prepare release
}

# As `prepare`, for the wheel that runs on old systems. That has an environment of its own, with
# an old C library, and with its own CUDA toolkit so that nothing comes from this machine.
prepare_for_manylinux() {
  lock_build
  env_dir=$root/build/manylinux-env env_file=$root/build/manylinux-environment.yml
  flavour=manylinux build_dir=$root/build/manylinux
  builds_of_env=("$build_dir")
  { packages_of_wheel && cat "$root/python/wheel/manylinux-packages.yml"; } >"$env_file"
  has_environment || find_conda >/dev/null || give_up "this wheel needs micromamba, mamba or conda"
  choose_toolchain
  PATH=$env_dir/bin:$PATH
  unset CUDA_HOME CUDA_PATH LIBRARY_PATH CPATH
  "${tools}python" "$root/python/wheel/relink.py" "$env_dir/lib"
  try_to_configure && return
  cat "$build_dir/configure.log" >&2
  give_up "CMake could not configure the build; its error is above"
}

# Each built-in plugin, and how the names of its targets begin.
# shellcheck disable=SC2034  # for the scripts that source this
families=(torch:torch. cpu:cpu. cuda:cuda. faulty:faulty. faulty_cuda:faulty.cuda_)

# A plugin is built when an argument could name one of its targets, which begin with $1.
needs_plugin() {
  local prefix=$1 argument start
  shift
  for argument; do
    start=${argument%%[*?[]*}
    [[ $start. == "$prefix"* || $start != "$argument" && $prefix == "$start"* ]] && return
  done
  return 1
}

# build TARGET...: silent when there is nothing to do.
build() {
  if [[ $("${tools}ninja" -C "$build_dir" -n "$@" 2>&1) != *"no work to do"* ]]; then
    "${tools}ninja" -C "$build_dir" "$@" >&2 || give_up "the build failed; the error is above"
  fi
  exec 9>&-
}
