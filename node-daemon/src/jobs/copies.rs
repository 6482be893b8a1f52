//! Keeps the files that `copy` brings into worktrees out of every commit that lands or is pushed.

use std::{collections::HashSet, fs};

use harness_proto::Result;

use crate::git::{Source, Words};

const MOST_BYTES: u64 = 4 << 20;
/// How many files are read at a time.
const BATCH: usize = 64;
/// Less than this, such as `DEBUG=1`, turns up in other files by chance.
const DISTINCTIVE_BYTES: usize = 16;

/// The first of `objects`, which are ids with paths, that is a copied file: by its name, or by having all its lines.
pub async fn find(source: &Source, objects: &[(String, String)]) -> Result<Option<String>> {
    let (git, mut names) = (source.git(), source.files_to_copy().await?);
    names.retain(|name| source.project.path.join(name).is_file() && !name.contains('\n'));
    if names.is_empty() {
        return Ok(None);
    }
    if let Some((_, path)) = objects.iter().find(|(_, path)| names.contains(path)) {
        return Ok(Some(path.clone()));
    }
    let renamed = |name: &str, path: &str| Ok(Some(format!("{name} (as {path})")));
    let hashed = git.feed([&"hash-object", &"--stdin-paths"], (names.join("\n") + "\n").as_bytes()).await?;
    let mut copies: Vec<(&String, Vec<u8>)> = Vec::new();
    for (name, id) in names.iter().zip(String::from_utf8_lossy(&hashed).lines()) {
        let path = source.project.path.join(name);
        let length = fs::metadata(&path).map_or(0, |found| found.len());
        if let Some((_, path)) = objects.iter().find(|(other, _)| other == id && length > 0) {
            return renamed(name, path);
        }
        copies.extend(fs::read(path).ok().filter(|_| length <= MOST_BYTES).map(|content| (name, content)));
    }

    for batch in objects.chunks(BATCH) {
        let contents = git.contents(batch.iter().map(|(id, _)| id.clone()).collect(), MOST_BYTES).await?;
        for (path, content) in batch.iter().filter_map(|(id, path)| Some((path, contents.get(id)?))) {
            let has: HashSet<&[u8]> = lines(content).collect();
            for (name, copy) in copies.iter().filter(|(_, copy)| lines(copy).all(|line| has.contains(line))) {
                if lines(copy).map(<[u8]>::len).sum::<usize>() >= DISTINCTIVE_BYTES
                    && !is_public(source, copy).await
                {
                    return renamed(name, path);
                }
            }
        }
    }
    Ok(None)
}

/// As when `.env` is an unedited copy of a tracked `.env.example`.
async fn is_public(source: &Source, copy: &[u8]) -> bool {
    let wanted = lines(copy).collect::<Vec<&[u8]>>().join(&b'\n');
    source.git().feed([&Words("grep -qF --all-match -f -"), &source.commit], &wanted).await.is_ok()
}

fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content
        .split(|byte| *byte == b'\n')
        .map(<[u8]>::trim_ascii)
        .filter(|line| !line.is_empty() && !line.starts_with(b"#"))
}
