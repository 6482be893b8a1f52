//! Paths within a project that a member or a Work is confined to.

use std::fmt;

use harness_proto::{Code, Result, limits, text::clip};

/// A relative path in normal form. `.` is the whole project.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnedPath(String);

impl OwnedPath {
    pub fn parse_all(paths: Vec<String>) -> Result<Vec<Self>> {
        limits::list("the list of paths", paths)?.iter().map(|path| Self::parse(path)).collect()
    }

    /// For what somebody has just typed. git has no file whose folders are parted by backslashes.
    pub fn parse_new(paths: Vec<String>) -> Result<Vec<Self>> {
        match paths.iter().find(|path| path.contains('\\')) {
            Some(path) => Err(Code::InvalidArgument.because(
                format!("the path {} has a backslash", clip(path, 200)),
                "Part its folders with `/`, such as `src/api`.",
            )),
            None => Self::parse_all(paths),
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let components: Vec<&str> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let fault = if text.is_empty() {
            "is empty"
        } else if text.starts_with('/') || components.contains(&"..") {
            "is not inside the project"
        } else if text.contains('*') {
            "is a pattern"
        } else if components.is_empty() {
            return Ok(Self(".".to_owned()));
        } else {
            return Ok(Self(components.join("/")));
        };
        Err(Code::InvalidArgument.because(
            format!("the path {:?} {fault}", clip(text, 200)),
            "Give a file or folder relative to the project's root, such as `src/api`.",
        ))
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.0 == "." || std::path::Path::new(&other.0).starts_with(&self.0)
    }

    /// Whether one is, or lies under, the other. `src/api` and `src/api2` do not overlap.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.contains(other) || other.contains(self)
    }
}

impl fmt::Display for OwnedPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub fn strings(paths: &[OwnedPath]) -> Vec<String> {
    paths.iter().map(OwnedPath::to_string).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_overlap_by_component() {
        let overlap = |a, b| OwnedPath::parse(a).unwrap().overlaps(&OwnedPath::parse(b).unwrap());
        assert!(overlap("src", "./src/api/"));
        assert!(overlap("docs", "."));
        assert!(!overlap("src/api", "src/api2"));
    }

    #[test]
    fn a_path_outside_the_project_is_refused() {
        for path in ["/etc", "src/../..", "", "src/**"] {
            assert!(OwnedPath::parse(path).is_err(), "{path}");
        }
    }
}
