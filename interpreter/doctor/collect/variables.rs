//! The environment variables that change what a GPU stack does.

use std::collections::BTreeMap;
use std::env;

pub(crate) type Environment = BTreeMap<String, String>;

const PREFIXES: [&str; 23] = [
    "AMD_",
    "CUBECL_",
    "CUBLAS_",
    "CUDA_",
    "DRI_PRIME",
    "GPU_",
    "GPUSPEC_DEVICE",
    "HIP_",
    "HIPBLAS",
    "HIPRTC_",
    "HSA_",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "MESA_",
    "NVIDIA_DRIVER_CAPABILITIES",
    "NVIDIA_TF32_OVERRIDE",
    "NVIDIA_VISIBLE_DEVICES",
    "NVRTC_",
    "ROCBLAS_",
    "ROCM_",
    "ROCR_",
    "VK_",
    "WGPU_",
];
/// A variable's value is hidden if its name has one of these words. Evidence ends up in public bug reports, and a
/// secret such as `GPU_CLOUD_TOKEN` can match one of the prefixes above.
const PRIVATE_WORDS: [&str; 10] =
    ["AUTH", "CREDENTIAL", "EMAIL", "HOSTNAME", "KEY", "PASS", "SECRET", "TOKEN", "URL", "USERNAME"];

pub(crate) fn environment() -> Environment {
    env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into())).collect()
}

pub(crate) fn gpu_variables(environment: &Environment) -> Environment {
    let of_gpus = environment.iter().filter(|(name, _)| PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
    of_gpus
        .map(|(name, value)| {
            let private = PRIVATE_WORDS.iter().any(|word| name.contains(word));
            (name.clone(), if private { "<hidden>".to_owned() } else { value.clone() })
        })
        .collect()
}
