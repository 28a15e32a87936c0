//! The make rules in which compilers list what a file included.

/// The first rule of a file. Names keep their escapes.
pub struct Rule {
    pub target: String,
    pub needs: Vec<String>,
    pub rest: String,
}

impl Rule {
    /// The rule's prerequisites, without their escapes.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.needs.iter().map(|need| need.replace("\\ ", " ").replace("\\#", "#").replace("$$", "$"))
    }

    pub fn parse(text: &str) -> Self {
        let text = text.replace("\\\n", " ");
        let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
        let (target, needs) = first.split_once(": ").unwrap_or((first, ""));
        let needs = needs.replace("\\ ", "\0");
        let needs = needs.split_whitespace().map(|need| need.replace('\0', "\\ ")).collect();
        Self { target: target.to_owned(), needs, rest: rest.to_owned() }
    }

    /// The prerequisites of every rule in a file.
    pub fn all_paths(text: &str) -> Vec<String> {
        text.replace("\\\n", " ").lines().flat_map(|line| Self::parse(line).paths().collect::<Vec<_>>()).collect()
    }
}

/// A path as a rule spells it.
pub fn escape(path: &str) -> String {
    path.replace('$', "$$").replace('#', "\\#").replace(' ', "\\ ")
}
