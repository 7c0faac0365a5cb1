//! Choosing an instruction set at run time, and entering kernels compiled for it.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fmt};

/// An instruction set that the kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// What every CPU of the target has: SSE2 on x86-64, and elsewhere plain Rust.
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

impl Isa {
    fn name(self) -> &'static str {
        match self {
            Isa::Portable => "portable",
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
            Isa::Neon => "neon",
            Isa::Simd128 => "simd128",
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The instruction set that the kernels use: the best of this CPU, unless the environment variable
/// `TL_ISA` names another that it has, such as `avx2` or `portable`.
pub fn isa() -> Isa {
    backend().isa()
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

impl Backend {
    fn isa(self) -> Isa {
        match self {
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
}

/// Whether a CPU of this target may lack every instruction set that has kernels of its own.
pub(crate) const PORTABLE: bool = !cfg!(any(
    all(target_arch = "aarch64", target_feature = "neon"),
    all(target_arch = "wasm32", target_feature = "simd128"),
));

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

/// The fastest backend, or the one that `TL_ISA` names.
#[cold]
fn default_backend() -> Backend {
    // Threads may race to set it. A `OnceLock` would block the child of a `fork` that came meanwhile.
    static POSITION: AtomicUsize = AtomicUsize::new(usize::MAX);
    if POSITION.load(Relaxed) == usize::MAX {
        POSITION.store(requested_position(), Relaxed);
    }
    let chosen = supported().nth(POSITION.load(Relaxed));
    chosen.unwrap_or(Backend::Portable)
}

/// Where in [`supported`] the set is that `TL_ISA` names: 0 without one.
fn requested_position() -> usize {
    let Some(name) = env::var_os("TL_ISA").filter(|name| !name.is_empty()) else {
        return 0;
    };
    let names = || supported().map(|backend| backend.isa().name());
    names()
        .position(|known| name.eq_ignore_ascii_case(known))
        .unwrap_or_else(|| {
            eprint!("warning: ignoring TL_ISA={}; this CPU has:", name.display());
            names().for_each(|known| eprint!(" {known}"));
            eprintln!();
            0
        })
}

thread_local! {
    static BACKEND: Cell<Option<Backend>> = const { Cell::new(None) };
}

#[inline]
pub(crate) fn backend() -> Backend {
    BACKEND.get().unwrap_or_else(|| {
        let backend = default_backend();
        BACKEND.set(Some(backend));
        backend
    })
}

/// Runs `test` on every instruction set of this CPU. With the feature `emulate`, it also runs on pulp's
/// emulated 128, 256 and 512-bit vectors, with the tile shapes of NEON, AVX2 and AVX-512. Only the
/// calling thread is switched.
pub fn each_isa(mut test: impl FnMut()) {
    struct Restore(Option<Backend>);
    impl Drop for Restore {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("while testing {:?}", backend());
            }
            BACKEND.set(self.0);
        }
    }
    let emulated = [
        #[cfg(feature = "emulate")]
        Backend::Emulated128,
        #[cfg(feature = "emulate")]
        Backend::Emulated256,
        #[cfg(feature = "emulate")]
        Backend::Emulated512,
    ];
    for backend in supported().chain(emulated) {
        let _restore = Restore(BACKEND.replace(Some(backend)));
        test();
    }
}

/// Evaluates `$body` in a function of its own, compiled with the CPU features of the unit `$v`.
/// Profilers show that function under `$name`.
macro_rules! outline {
    ($v:ident, $name:ident, $body:expr) => {{
        mod $name {
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,bmi1,bmi2,fma,lzcnt,popcnt")]
            pub fn avx2<R>(body: impl FnOnce() -> R) -> R {
                body()
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,bmi1,bmi2,fma,lzcnt,popcnt")]
            #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl")]
            pub fn avx512<R>(body: impl FnOnce() -> R) -> R {
                body()
            }

            #[inline(never)]
            pub fn baseline<R>(body: impl FnOnce() -> R) -> R {
                body()
            }
        }
        #[inline(always)]
        fn enter<T: $crate::Float, V: $crate::vectors::Vectors<T>, R>(
            v: V,
            body: impl FnOnce() -> R,
        ) -> R {
            #[cfg(target_arch = "x86_64")]
            if const { matches!(V::ISA, $crate::Isa::Avx2) } {
                // SAFETY: `v` holds pulp's proof of these features.
                return unsafe { $crate::dispatch::call_apart($name::avx2, body) };
            } else if const { matches!(V::ISA, $crate::Isa::Avx512) } {
                // SAFETY: `v` holds pulp's proof of these features.
                return unsafe { $crate::dispatch::call_apart($name::avx512, body) };
            }
            // It needs no features, and going through pulp would have its code optimised twice.
            if const { matches!(V::ISA, $crate::Isa::Portable) } {
                return $name::baseline(body);
            }
            $name::baseline(
                #[inline(always)]
                move || v.vectorize(body),
            )
        }
        enter::<T, V, _>(
            $v,
            #[inline(always)]
            move || $body,
        )
    }};
}

/// Calls `function` so that it can't be inlined: beside `target_feature`, `inline(never)` is ignored.
///
/// # Safety
///
/// As for `function`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) unsafe fn call_apart<A, R>(function: unsafe fn(A) -> R, argument: A) -> R {
    // SAFETY: the caller's promise.
    unsafe { std::hint::black_box(function)(argument) }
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
                outline!(v, kernel, $body::<T, V>(v, $($arg),*))
            }
            // What can never be chosen isn't compiled.
            macro_rules! on_if {
                ($possible:ident, $unit:expr) => {
                    if const { $crate::dispatch::$possible } { on($unit, $($arg),*) } else { unreachable!() }
                };
            }
            match $crate::dispatch::backend() {
                Backend::Portable => on_if!(PORTABLE, $crate::vectors::PORTABLE_UNIT),
                #[cfg(target_arch = "x86_64")]
                Backend::Avx2(simd) => on(Unit::<_, 16, true>(simd), $($arg),*),
                #[cfg(target_arch = "x86_64")]
                Backend::Avx512(simd) => on(Unit::<_, 32, true>(simd), $($arg),*),
                #[cfg(target_arch = "aarch64")]
                Backend::Neon(simd) => on(Unit::<_, 32, true>(simd), $($arg),*),
                #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
                Backend::Simd128(simd) => on(Unit::<_, 16, false>(simd), $($arg),*),
                #[cfg(feature = "emulate")]
                Backend::Emulated128 => on(Unit::<_, 32, false>(pulp::Scalar128b), $($arg),*),
                #[cfg(feature = "emulate")]
                Backend::Emulated256 => on(Unit::<_, 16, false>(pulp::Scalar256b), $($arg),*),
                #[cfg(feature = "emulate")]
                Backend::Emulated512 => on(Unit::<_, 32, false>(pulp::Scalar512b), $($arg),*),
            }
        }
        entry as *const ()
    }};
}

/// The bytes in a vector, and the number of vector registers.
#[inline]
pub fn vector_unit() -> (usize, usize) {
    match backend() {
        #[cfg(target_arch = "x86_64")]
        Backend::Avx2(_) => (32, 16),
        #[cfg(target_arch = "x86_64")]
        Backend::Avx512(_) => (64, 32),
        #[cfg(target_arch = "aarch64")]
        Backend::Neon(_) => (16, 32),
        #[cfg(feature = "emulate")]
        Backend::Emulated128 => (16, 32),
        #[cfg(feature = "emulate")]
        Backend::Emulated256 => (32, 16),
        #[cfg(feature = "emulate")]
        Backend::Emulated512 => (64, 32),
        _ => (16, 16),
    }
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
