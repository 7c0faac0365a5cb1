//! Using PyTorch's threads.
//!
//! OpenMP's workers spin for milliseconds after each of PyTorch's ops, so workers of our own would
//! compete with them for the cores. Our loops run as OpenMP regions instead.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::OnceLock;

use libloading::Library;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

type Region = unsafe extern "C" fn(*mut c_void);

/// Entry points of GNU's OpenMP runtime, which LLVM's and Intel's also have on Unix.
struct OpenMp {
    parallel: unsafe extern "C" fn(Region, *mut c_void, c_uint, c_uint),
    thread_num: unsafe extern "C" fn() -> c_int,
    _library: Library,
}

static OPENMP: OnceLock<OpenMp> = OnceLock::new();

/// Where PyTorch has no such runtime, torch-lite's own workers remain.
pub fn share_with_torch(py: Python<'_>) -> PyResult<()> {
    let path: String = py.import("torch._C")?.getattr("__file__")?.extract()?;
    // SAFETY: the library is loaded already, so this runs none of its code. A search from it covers
    // the libraries that it needs, and the signatures are those of the runtime's ABI.
    let found = unsafe {
        Library::new(path).and_then(|library| {
            Ok(OpenMp {
                parallel: *library.get(b"GOMP_parallel")?,
                thread_num: *library.get(b"omp_get_thread_num")?,
                _library: library,
            })
        })
    };
    if found.is_ok_and(|openmp| OPENMP.set(openmp).is_ok()) {
        // SAFETY: a region has the calling thread as number 0, numbers the others once each, and
        // ends with a barrier.
        unsafe { tl_par::internal::borrow_threads(in_region) };
    }
    Ok(())
}

fn in_region(threads: usize, body: &(dyn Fn(usize) + Sync)) {
    unsafe extern "C" fn enter(member: *mut c_void) {
        // SAFETY: this is the pointer given below, whose target outlives the region.
        unsafe { (*member.cast::<&(dyn Fn() + Sync)>())() }
    }
    let Some(openmp) = OPENMP.get() else {
        return body(0);
    };
    let mut member: &(dyn Fn() + Sync) = &|| {
        // SAFETY: it may be called at any time.
        let thread = unsafe { (openmp.thread_num)() } as usize;
        if thread < threads {
            body(thread);
        }
    };
    // Always the whole team, since the runtime ends the threads that a smaller region leaves out.
    let team = tl_par::num_threads() as c_uint;
    // SAFETY: `enter` takes this pointer, and `body` doesn't unwind.
    unsafe { (openmp.parallel)(enter, (&raw mut member).cast(), team, 0) };
}

pub fn follow_torch(py: Python<'_>) -> PyResult<()> {
    static GET_NUM_THREADS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let threads = GET_NUM_THREADS
        .import(py, "torch", "get_num_threads")?
        .call0()?
        .extract()?;
    if threads != tl_par::num_threads() {
        tl_par::set_num_threads(threads);
    }
    Ok(())
}
