//! Choosing an instruction set at run time, and entering kernels compiled for it.

use std::fmt;
use std::sync::OnceLock;

use crate::Float;

/// An instruction set that the kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// Plain Rust, which the compiler vectorises as far as the target allows.
    Portable,
    /// x86-64 with AVX2 and FMA.
    Avx2,
    /// x86-64 with AVX-512 (the x86-64-v4 level).
    Avx512,
    /// 64-bit Arm.
    Neon,
    /// WebAssembly, built with `-C target-feature=+simd128`.
    Simd128,
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Isa::Portable => "portable",
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
            Isa::Neon => "neon",
            Isa::Simd128 => "simd128",
        })
    }
}

/// The instruction set that the kernels use on this CPU.
pub fn isa() -> Isa {
    match best() {
        #[cfg(target_arch = "x86_64")]
        Backend::Avx512(_) => Isa::Avx512,
        #[cfg(target_arch = "x86_64")]
        Backend::Avx2(_) => Isa::Avx2,
        #[cfg(target_arch = "aarch64")]
        Backend::Neon(_) => Isa::Neon,
        #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
        Backend::Simd128(_) => Isa::Simd128,
        _ => Isa::Portable,
    }
}

/// An instruction set, with pulp's proof that this CPU has it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Backend {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    Simd128(pulp::wasm::Simd128),
    #[cfg(feature = "emulate")]
    Emulated128,
    #[cfg(feature = "emulate")]
    Emulated256,
    #[cfg(feature = "emulate")]
    Emulated512,
}

/// Whether a CPU of this target may lack every instruction set that has kernels of its own.
pub(crate) const PORTABLE: bool = !cfg!(any(
    all(target_arch = "aarch64", target_feature = "neon"),
    all(target_arch = "wasm32", target_feature = "simd128"),
));

#[cfg(feature = "emulate")]
pub(crate) const EMULATES: bool = !cfg!(native_widths);

/// What this CPU can run, fastest first.
fn supported() -> impl Iterator<Item = Backend> {
    [
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V4::try_new().map(Backend::Avx512),
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V3::try_new().map(Backend::Avx2),
        #[cfg(target_arch = "aarch64")]
        pulp::aarch64::Neon::try_new().map(Backend::Neon),
        #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
        pulp::wasm::Simd128::try_new().map(Backend::Simd128),
        PORTABLE.then_some(Backend::Portable),
    ]
    .into_iter()
    .flatten()
}

#[inline]
fn best() -> Backend {
    static BEST: OnceLock<Backend> = OnceLock::new();
    *BEST.get_or_init(|| supported().next().unwrap_or(Backend::Portable))
}

#[cfg(feature = "emulate")]
thread_local! {
    static FORCED: std::cell::Cell<Option<Backend>> = const { std::cell::Cell::new(None) };
}

#[inline]
pub(crate) fn backend() -> Backend {
    #[cfg(feature = "emulate")]
    if let Some(forced) = FORCED.get() {
        return forced;
    }
    best()
}

/// Runs `test` on every instruction set of this CPU, then on pulp's emulated 128, 256 and 512-bit
/// vectors with the tile shapes of NEON, AVX2 and AVX-512. Only the calling thread is switched.
#[cfg(feature = "emulate")]
pub fn each_isa(mut test: impl FnMut()) {
    struct Restore(Option<Backend>);
    impl Drop for Restore {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("while testing {:?}", backend());
            }
            FORCED.set(self.0);
        }
    }
    let emulated = [
        Backend::Emulated128,
        Backend::Emulated256,
        Backend::Emulated512,
    ];
    for backend in supported().chain(emulated.into_iter().filter(|_| EMULATES)) {
        let _restore = Restore(FORCED.replace(Some(backend)));
        test();
    }
}

/// Declares `name<T>(arguments)`, which calls `body::<T, _>(vectors, arguments)` compiled for this
/// CPU. `body` and all that it calls must be `#[inline(always)]`, or they lose the CPU's features.
///
/// The generic function only picks one of two plain ones, so that a kernel is compiled once, here,
/// and not again in each crate that calls it.
macro_rules! dispatch {
    (
        $(#[$attribute:meta])*
        $vis:vis fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $output:ty)? = $body:ident;
    ) => {
        $(#[$attribute])*
        #[inline]
        #[allow(clippy::extra_unused_type_parameters, clippy::type_complexity)]
        $vis fn $name<T: $crate::Float>($($arg: $type),*) $(-> $output)? {
            let entry = if T::IS_F32 {
                dispatch!(@entry f32, $body, ($($arg: $type),*) $(-> $output)?)
            } else {
                dispatch!(@entry f64, $body, ($($arg: $type),*) $(-> $output)?)
            };
            // SAFETY: `Float` is sealed, so `entry` has this very signature, with `T` spelled out.
            let entry = unsafe { std::mem::transmute::<*const (), fn($($type),*) $(-> $output)?>(entry) };
            entry($($arg),*)
        }
    };
    (@entry $float:ty, $body:ident, ($($arg:ident: $type:ty),*) $(-> $output:ty)?) => {{
        type T = $float;
        #[inline(never)]
        #[allow(clippy::too_many_arguments)]
        fn entry($($arg: $type),*) $(-> $output)? {
            use $crate::dispatch::Backend;
            use $crate::vectors::{Unit, Vectors};
            #[inline(always)]
            #[allow(clippy::too_many_arguments)]
            fn on<V: Vectors<T>>(v: V, $($arg: $type),*) $(-> $output)? {
                v.outline(
                    #[inline(always)]
                    move || $body::<T, V>(v, $($arg),*),
                )
            }
            // What can never be chosen isn't compiled.
            macro_rules! on_if {
                ($possible:ident, $unit:expr) => {
                    if const { $crate::dispatch::$possible } { on($unit, $($arg),*) } else { unreachable!() }
                };
            }
            match $crate::dispatch::backend() {
                Backend::Portable => on_if!(PORTABLE, Unit::<_, 16, false>(pulp::Scalar128b)),
                #[cfg(target_arch = "x86_64")]
                Backend::Avx2(simd) => on(Unit::<_, 16, true>(simd), $($arg),*),
                #[cfg(target_arch = "x86_64")]
                Backend::Avx512(simd) => on(Unit::<_, 32, true>(simd), $($arg),*),
                #[cfg(target_arch = "aarch64")]
                Backend::Neon(simd) => on(Unit::<_, 32, true>(simd), $($arg),*),
                #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
                Backend::Simd128(simd) => on(Unit::<_, 16, false>(simd), $($arg),*),
                #[cfg(feature = "emulate")]
                Backend::Emulated128 => on_if!(EMULATES, Unit::<_, 32, false>(pulp::Scalar128b)),
                #[cfg(feature = "emulate")]
                Backend::Emulated256 => on_if!(EMULATES, Unit::<_, 16, false>(pulp::Scalar256b)),
                #[cfg(feature = "emulate")]
                Backend::Emulated512 => on_if!(EMULATES, Unit::<_, 32, false>(pulp::Scalar512b)),
            }
        }
        entry as *const ()
    }};
}

/// How many `T` fit in one vector.
#[inline]
pub fn lanes<T: Float>() -> usize {
    // Planning asks this many times per op, so it doesn't go through `dispatch!`.
    let bytes = match backend() {
        #[cfg(target_arch = "x86_64")]
        Backend::Avx2(_) => 32,
        #[cfg(target_arch = "x86_64")]
        Backend::Avx512(_) => 64,
        #[cfg(feature = "emulate")]
        Backend::Emulated256 => 32,
        #[cfg(feature = "emulate")]
        Backend::Emulated512 => 64,
        _ => 16,
    };
    bytes / size_of::<T>()
}

/// Runs plain loops that the compiler vectorises by itself with this CPU's wider vectors. `body`
/// and all that it calls must be `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        let avx2 = match backend() {
            Backend::Avx2(simd) => Some(simd),
            Backend::Avx512(simd) => Some(*simd),
            _ => None,
        };
        if let Some(simd) = avx2 {
            return simd.vectorize(body);
        }
    }
    body()
}
