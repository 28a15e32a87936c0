//! Gives a compile the C++ standard and the C++ ABI that torch's headers and libraries need.

use std::path::Path;

use super::command::CompilerCommand;
use super::enforce::say;
use super::options::Kind;
use super::wrapper::Wrapper;
use crate::model::against::TORCH;
use crate::model::packages::KNOWN;
use crate::sys::env;

const ABI_MACRO: &str = "_GLIBCXX_USE_CXX11_ABI";
/// With the value `off`, a project's files keep the compiler's own ABI.
const ABI_VARIABLE: &str = "WHEELKILN_TORCH_ABI";

pub fn apply(command: &mut CompilerCommand, wrapper: &Wrapper) {
    // A vendored library that cannot include torch may well need its old standard.
    if let Some(oldest) = wrapper.cxx_standard
        && let Some((raised, note)) = with_standard(command, oldest)
        && (wrapper.torch.is_none() || can_include_torch(command))
    {
        *command = raised;
        say(&note);
    }
    // Every file gets it, since two that hand each other a string must agree.
    if command.compiles() && !names_abi(command) && has_old_abi(wrapper) {
        command.prepend([format!("-D{ABI_MACRO}=0")]);
    }
}

/// `None` unless the command asks for an older standard. It comes with a note for the user.
fn with_standard(command: &CompilerCommand, oldest: u32) -> Option<(CompilerCommand, String)> {
    let mut raised = None;
    for (index, argument) in command.arguments.iter().enumerate().filter(|(_, own)| own.kind == Kind::Standard) {
        let own = argument.value.to_string_lossy();
        let Some((dialect, name)) = own.split_once("++") else { continue };
        let year = match name {
            "98" | "03" | "0x" => 3,
            "1y" => 14,
            "1z" => 17,
            _ => name.parse().unwrap_or(oldest),
        };
        if year < oldest {
            let note = format!("compiling as C++{oldest}, which its headers need, where the project asks for {own}");
            let (command, _) = raised.get_or_insert_with(|| (command.clone(), note));
            command.arguments[index].value = format!("{dialect}++{oldest}").into();
        }
    }
    raised
}

fn can_include_torch(command: &CompilerCommand) -> bool {
    let landmark = &KNOWN.package[TORCH].extensions.headers.landmark;
    let has_torch = |folder: &Path| command.cwd.join(folder).join(landmark).exists();
    let listed = command.listed_options();
    let mut options = command.all().chain(&listed).filter(|option| option.kind == Kind::Include);
    options.any(|option| has_torch(option.value.as_ref()))
        || ["CPATH", "CPLUS_INCLUDE_PATH"]
            .into_iter()
            .filter_map(env::var)
            .any(|list| list.split(':').any(|folder| has_torch(folder.as_ref())))
}

fn names_abi(command: &CompilerCommand) -> bool {
    command.all().any(|argument| argument.value.to_string_lossy().contains(ABI_MACRO))
}

/// torch's CMake package tells its ABI, without the seconds that an import takes.
fn has_old_abi(wrapper: &Wrapper) -> bool {
    let mut files = wrapper.torch.iter().flatten().map(|torch| torch.join("share/cmake/Torch/TorchConfig.cmake"));
    let settings = files.find_map(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
    settings.contains(&format!("{ABI_MACRO}=0")) && env::var(ABI_VARIABLE).as_deref() != Some("off")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::compiler::Role;

    #[test]
    fn only_an_older_standard_is_raised() {
        let cases = [
            ("--std c++17", Some("--std c++20")),
            ("-std=gnu++14", Some("-std=gnu++20")),
            ("-std=c++23", None),
            ("-std=c11", None),
        ];
        for (line, expected) in cases {
            let words: Vec<_> = line.split(' ').map(Into::into).collect();
            let raised = with_standard(&CompilerCommand::parse(&words, Role::Nvcc, "/".as_ref()), 20);
            assert_eq!(raised.map(|(command, _)| command.words().join(" ".as_ref())), expected.map(Into::into));
        }
    }
}
