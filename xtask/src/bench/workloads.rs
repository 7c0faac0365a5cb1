//! The names of the reference workloads.

/// Those of `models.py`, which every peer has. All but the last two are training steps.
pub const MODELS: [&str; 8] = [
    "tiny",
    "mlp",
    "mlp-f64",
    "wide",
    "lenet",
    "cnn",
    "mlp-infer",
    "lenet-infer",
];

/// The training steps of `nets.py`.
pub const NETS: [&str; 6] = ["gpt", "lstm", "gru", "resnet", "unet", "pinn"];

/// The files of `export_onnx.py`.
pub const ONNX_FILES: [&str; 7] = [
    "mlp",
    "lenet",
    "stream",
    "gpt",
    "resnet18",
    "mobilenet",
    "minilm",
];

/// Each name once.
pub fn all() -> Vec<&'static str> {
    let trained = MODELS.into_iter().chain(NETS);
    let others = ONNX_FILES
        .into_iter()
        .filter(|name| !trained.clone().any(|other| other == *name));
    trained.clone().chain(others).collect()
}
