# Shared by the scripts in this folder.

toolkits=${GPUSPEC_CI_TOOLKITS:-${XDG_CACHE_HOME:-$HOME/.cache}/gpuspec-ci}
cuda=$toolkits/nvrtc/nvidia/cu13
rocm=$toolkits/rocm
linters=$toolkits/linters

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}
