//! Which namespaces a lookup may search.
//!
//! Aliases, using-directives and qualifiers are matched by their last name alone, so `detail::` stands for every
//! namespace of that name. That finds too much, but never too little.

use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Namespace(usize);

impl Namespace {
    pub const GLOBAL: Self = Self(0);
}

pub type Searched = FxHashSet<Namespace>;

#[derive(Default)]
pub struct Namespaces<'a> {
    parents: Vec<Option<Namespace>>,
    children: FxHashMap<(Namespace, &'a str), Namespace>,
    by_name: FxHashMap<&'a str, Searched>,
    directives: FxHashMap<Namespace, Searched>,
    /// For each namespace, where an unqualified name in it is looked up.
    unqualified: Vec<Searched>,
    /// The same for the code up to a position, which cannot see the later directives.
    earlier: Option<(usize, Vec<Searched>)>,
}

impl<'a> Namespaces<'a> {
    pub fn new() -> Self {
        Self { parents: vec![None], ..Self::default() }
    }

    /// An inline namespace counts as its parent, as an unnamed one does.
    pub fn open(&mut self, parent: Namespace, name: &'a str, is_inline: bool) -> Namespace {
        let child = *self.children.entry((parent, name)).or_insert_with(|| {
            if is_inline {
                return parent;
            }
            self.parents.push(Some(parent));
            Namespace(self.parents.len() - 1)
        });
        self.by_name.entry(name).or_default().insert(child);
        child
    }

    pub fn add_alias(&mut self, alias: &'a str, target: &str) {
        let targets = self.by_name.get(target).cloned().unwrap_or_default();
        self.by_name.entry(alias).or_default().extend(targets);
    }

    pub fn add_directive(&mut self, place: Namespace, target: &str) {
        self.directives.entry(place).or_default().extend(self.by_name.get(target).into_iter().flatten());
    }

    /// The namespace that `name` means in `place`, unless it takes an alias or a directive to find it.
    pub fn find(&self, place: Namespace, name: &'a str) -> Option<Namespace> {
        self.enclosing(place).find_map(|outer| self.children.get(&(outer, name)).copied())
    }

    /// Says that the directives from `position` on are not for the code before it. Only the first call counts.
    pub fn divide_at(&mut self, position: usize) {
        if self.earlier.is_none() {
            self.earlier = Some((position, self.for_each_namespace()));
        }
    }

    /// Must be called once all of the unit has been read, and before the two questions below are asked.
    pub fn resolve_directives(&mut self) {
        self.unqualified = self.for_each_namespace();
        let by_name =
            self.by_name.iter().map(|(name, named)| (*name, self.with_nominated(named.iter().copied().collect())));
        self.by_name = by_name.collect();
    }

    pub fn searched_from(&self, place: Namespace, position: usize) -> &Searched {
        let earlier = self.earlier.as_ref().filter(|(end, _)| position < *end);
        earlier.and_then(|(_, unqualified)| unqualified.get(place.0)).unwrap_or(&self.unqualified[place.0])
    }

    /// `None` if no namespace has that name.
    pub fn searched_through(&self, qualifier: &str) -> Option<&Searched> {
        self.by_name.get(qualifier)
    }

    fn for_each_namespace(&self) -> Vec<Searched> {
        let all = (0..self.parents.len()).map(Namespace);
        all.map(|place| self.with_nominated(self.enclosing(place).collect())).collect()
    }

    fn enclosing(&self, place: Namespace) -> impl Iterator<Item = Namespace> {
        std::iter::successors(Some(place), |inner| self.parents[inner.0])
    }

    fn with_nominated(&self, mut pending: Vec<Namespace>) -> Searched {
        let mut searched = Searched::default();
        while let Some(next) = pending.pop() {
            if searched.insert(next) {
                pending.extend(self.directives.get(&next).into_iter().flatten());
            }
        }
        searched
    }
}
