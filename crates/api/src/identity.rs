//! The names and node labels that belong to one Dataset.

/// Fluid falls back to the UID from this length on, counting the label's prefix.
const LONG_LABEL: usize = 63;

/// The engine names that appear inside node labels.
const LABEL_TYPES: [&str; 6] = ["thin", "cache", "alluxio", "jindocache", "juicefs", "vineyard"];

/// What a Dataset's cluster-wide names are made of. Chosen once, when it is first paired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Naming {
    /// `NAMESPACE-NAME`, as Fluid does.
    Name,
    /// The UID, because an earlier Dataset has the other form.
    Uid,
}

impl Naming {
    /// The value of the [`crate::names::annotation::NAMING`] annotation.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Name => "name",
            Self::Uid => "uid",
        }
    }

    /// The reverse of [`Self::as_str`].
    pub fn parse(text: &str) -> Option<Self> {
        [Self::Name, Self::Uid].into_iter().find(|naming| naming.as_str() == text)
    }
}

/// Derives the names of a Dataset's volume and node labels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    stem: String,
    uid: String,
}

impl Identity {
    /// The identity of the Dataset with this namespace, name and UID.
    pub fn new(namespace: &str, name: &str, uid: &str, naming: Naming) -> Self {
        let stem = match naming {
            Naming::Name => format!("{namespace}-{name}"),
            Naming::Uid => uid.into(),
        };
        Self { stem, uid: uid.into() }
    }

    /// The value of the `fluid.io/dataset-id` label.
    pub fn id(&self) -> String {
        self.label("")
    }

    /// The PV's name.
    pub fn volume_name(&self) -> &str {
        &self.stem
    }

    /// The node label that starts the FUSE pod.
    pub fn fuse_label(&self) -> String {
        self.label("fluid.io/f-")
    }

    /// The label of the PV, the PVC, and the nodes that have a worker.
    pub fn storage_label(&self) -> String {
        self.label("fluid.io/s-")
    }

    /// Like [`Self::storage_label`], naming the engine too.
    pub fn engine_label(&self, engine: &str) -> String {
        self.label(&format!("fluid.io/s-{engine}-"))
    }

    /// The node labels for a worker's quota in memory, on disk and in total.
    pub fn capacity_labels(&self, engine: &str) -> [String; 3] {
        ["m", "d", "t"].map(|part| self.label(&format!("fluid.io/s-h-{engine}-{part}-")))
    }

    /// Whether the two could ever need the same PV or node label.
    pub fn collides_with(&self, other: &Self) -> bool {
        if self.stem == other.stem {
            return true;
        }
        // For example, the storage label of `thin/a-b` equals the engine label of `a/b`.
        let related = self.stem.ends_with(&other.stem) || other.stem.ends_with(&self.stem);
        related && self.worker_labels().any(|mine| other.worker_labels().any(|theirs| mine == theirs))
    }

    fn worker_labels(&self) -> impl Iterator<Item = String> {
        let of_engine = |engine: &str| self.capacity_labels(engine).into_iter().chain([self.engine_label(engine)]);
        LABEL_TYPES.into_iter().flat_map(of_engine).chain([self.storage_label()])
    }

    fn label(&self, prefix: &str) -> String {
        let fits = prefix.len() + self.stem.len() < LONG_LABEL;
        format!("{prefix}{}", if fits { &self.stem } else { &self.uid })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(namespace: &str, name: &str) -> Identity {
        Identity::new(namespace, name, &format!("uid-of-{name}"), Naming::Name)
    }

    #[test]
    fn short_names_are_fluids() {
        let identity = named("lab", "pics");
        assert_eq!(identity.id(), "lab-pics");
        assert_eq!(identity.fuse_label(), "fluid.io/f-lab-pics");
        assert_eq!(identity.engine_label("thin"), "fluid.io/s-thin-lab-pics");
        assert_eq!(identity.capacity_labels("thin")[2], "fluid.io/s-h-thin-t-lab-pics");
    }

    #[test]
    fn each_label_turns_to_the_uid_at_63_characters() {
        assert_eq!(named(&"n".repeat(46), "pics").fuse_label().len(), 62);
        let identity = named(&"n".repeat(47), "pics");
        assert_eq!(identity.fuse_label(), "fluid.io/f-uid-of-pics");
        assert_eq!(identity.id(), identity.volume_name());
    }

    #[test]
    fn collisions_are_found_in_names_and_in_labels() {
        assert!(named("a-b", "c").collides_with(&named("a", "b-c")));
        assert!(named("thin", "a-b").collides_with(&named("a", "b")));
        assert!(named("a", "b").collides_with(&named("h-alluxio-m", "a-b")));
        assert!(!named("x", "a-b").collides_with(&named("a", "b")));
        assert!(!named("a-b", "c").collides_with(&Identity::new("a", "b-c", "uid", Naming::Uid)));
    }
}
