//! Labels a drawing with a model from `tl-mnist export`, prepared as `tl-mnist predict` would.
//!
//! `page.js` writes a file into `request`'s buffer, and calls `load` or `classify`. Each
//! returns whether it succeeded, and sends JSON or an error's text to the page's `reply`.

#![cfg(target_arch = "wasm32")]

use std::cell::RefCell;

use tl_data::{Images, Picture, Preparation};
use tl_nn::prelude::*;
use tl_onnx::Model;

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    /// Takes UTF-8 text.
    safe fn reply(start: *const u8, len: usize);
}

thread_local! {
    static REQUEST: RefCell<Vec<u8>> = RefCell::default();
    static CLASSIFIER: RefCell<Option<(Model, Preparation)>> = RefCell::default();
}

/// Makes room for the next call's file.
#[unsafe(no_mangle)]
pub extern "C" fn request(len: usize) -> *mut u8 {
    REQUEST.with_borrow_mut(|bytes| {
        bytes.resize(len, 0);
        bytes.as_mut_ptr()
    })
}

/// Takes an ONNX file. Replies with the names of its classes, and the shape of its images.
#[unsafe(no_mangle)]
pub extern "C" fn load() -> bool {
    serve(|file| {
        let model = Model::from_bytes(file)?;
        let (Some(classes), Some(preparation)) = (
            model.metadata_value("class_names"),
            model.metadata_value("preparation"),
        ) else {
            return Err(unfit(
                "the model isn't one of images from `tl-mnist export`",
            ));
        };
        let preparation: Preparation = preparation.parse()?;
        let shape = preparation.image_shape();
        let json = format!(r#"{{"classes": {classes}, "shape": {shape:?}}}"#);
        CLASSIFIER.set(Some((model, preparation)));
        Ok(json)
    })
}

/// Takes a PNG file. Replies with the network's input and its probabilities, or null for a blank.
#[unsafe(no_mangle)]
pub extern "C" fn classify() -> bool {
    serve(|file| {
        CLASSIFIER.with_borrow(|classifier| {
            let (model, preparation) = classifier
                .as_ref()
                .ok_or_else(|| unfit("no model is loaded"))?;
            let Some(pixels) = preparation.apply(&Picture::from_bytes(file)?)? else {
                return Ok("null".into());
            };
            let images = Images::new(pixels.clone(), preparation.image_shape())?;
            let probabilities = model
                .predict(&images.batch(&[0], DType::F32)?)?
                .to_vec::<f32>()?;
            Ok(format!(
                r#"{{"pixels": {pixels:?}, "probabilities": {probabilities:?}}}"#
            ))
        })
    })
}

fn serve(answer: impl FnOnce(&[u8]) -> Result<String>) -> bool {
    let result = REQUEST.with_borrow(|file| answer(file));
    let succeeded = result.is_ok();
    let text = result.unwrap_or_else(|error| error.to_string());
    reply(text.as_ptr(), text.len());
    succeeded
}

fn unfit(problem: &str) -> Error {
    Error::new(ErrorKind::InvalidArgument, problem)
}
