//! Tells the crate and its tests which sanitizer is on, since `cfg(sanitize)` isn't stable.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!(r#"cargo::rustc-check-cfg=cfg(sanitizer, values(any()))"#);
    let sanitizers = std::env::var("CARGO_CFG_SANITIZE").unwrap_or_default();
    for sanitizer in sanitizers.split_terminator(',') {
        println!(r#"cargo::rustc-cfg=sanitizer="{sanitizer}""#);
    }
}
