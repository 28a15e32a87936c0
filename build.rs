//! Tells cargo of the files that `include_dir!` embeds, which it cannot see by itself.

fn main() {
    println!("cargo::rerun-if-changed=profiles");
}
