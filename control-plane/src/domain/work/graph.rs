//! Finds a cycle among dependencies.

use std::{collections::HashMap, hash::Hash};

/// A path that returns to its first node, reachable from one of `starts`.
/// It keeps its own stack, because a plan can be one chain of ten thousand Works.
pub fn cycle<N: Copy + Eq + Hash>(
    starts: impl IntoIterator<Item = N>,
    edges: &HashMap<N, Vec<N>>,
) -> Option<Vec<N>> {
    #[derive(PartialEq)]
    enum Visit {
        OnPath,
        Finished,
    }

    let mut visits: HashMap<N, Visit> = HashMap::new();
    for start in starts {
        let mut path: Vec<(N, usize)> = vec![(start, 0)];
        while let Some((node, next_edge)) = path.last_mut() {
            visits.entry(*node).or_insert(Visit::OnPath);
            let Some(&next) = edges.get(node).and_then(|targets| targets.get(*next_edge)) else {
                visits.insert(*node, Visit::Finished);
                path.pop();
                continue;
            };
            *next_edge += 1;
            match visits.get(&next) {
                None => path.push((next, 0)),
                Some(Visit::Finished) => {}
                Some(Visit::OnPath) => {
                    let walked = path.iter().map(|(node, _)| *node).skip_while(|node| *node != next);
                    return Some(walked.chain([next]).collect());
                }
            }
        }
    }
    None
}
