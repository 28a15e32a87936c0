//! Feeds each input to the one of wheelkiln's own parsers that `PARSER` names.
//!
//! Their files are compiled in here, so that the library need not make them public.
#![no_main]
#![allow(dead_code, unused_imports)]

use std::io::Cursor;
use std::sync::LazyLock;

#[path = "../../../src/diagnose/mod.rs"]
mod diagnose;
#[path = "../../../src/error.rs"]
mod error;
#[path = "../../../src/model"]
mod model {
    pub mod env;
    pub mod make;
    pub mod system;
    pub mod text;
}
#[path = "../../../src/sys"]
mod sys {
    pub mod threads;
}
#[path = "../../../src/wheel"]
mod wheel {
    pub mod bundle;
    pub mod fatbin;
    pub mod library;
    pub mod section;
}

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("scripts/stress/fuzz sets it"));

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let section = wheel::section::Section { file: &mut Cursor::new(data), start: 0, length: data.len() as u64 };
    match PARSER.as_str() {
        "bundle" => drop(wheel::bundle::read(section, drop)),
        "fatbin" => drop(wheel::fatbin::read(section, drop)),
        "library" => drop(wheel::library::Library::default().read(Cursor::new(data))),
        _ => {
            diagnose::read(data).expect("memory can be read").causes.iter().for_each(|cause| drop(cause.excerpt()));
            model::make::Rule::parse(&String::from_utf8_lossy(data));
        }
    }
});
