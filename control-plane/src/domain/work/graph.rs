//! The graph of dependencies: its cycles, and how much waits for each Work.

use std::{collections::HashMap, hash::Hash};

use fixedbitset::FixedBitSet;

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

/// For each node that any waits for, how many do, directly or through others. An edge leads to what is needed.
pub fn waiting<N: Copy + Eq + Hash>(edges: &[(N, N)]) -> HashMap<N, i64> {
    #[derive(Default)]
    struct Node {
        needs: Vec<usize>,
        /// Those that need it directly, and have not been counted.
        uncounted: usize,
        behind: FixedBitSet,
    }

    let (mut places, mut names, mut nodes) =
        (HashMap::<N, usize>::new(), Vec::<N>::new(), Vec::<Node>::new());
    for (from, to) in edges {
        let [from, to] = [*from, *to].map(|name| {
            *places.entry(name).or_insert_with(|| {
                names.push(name);
                nodes.push(Node::default());
                nodes.len() - 1
            })
        });
        nodes[from].needs.push(to);
        nodes[to].uncounted += 1;
    }
    let mut ready: Vec<usize> = (0..nodes.len()).filter(|place| nodes[*place].uncounted == 0).collect();
    let mut counts: HashMap<N, i64> = HashMap::new();
    while let Some(place) = ready.pop() {
        let Node { needs, mut behind, .. } = std::mem::take(&mut nodes[place]);
        counts.extend((!behind.is_clear()).then(|| (names[place], behind.count_ones(..) as i64)));
        behind.grow_and_insert(place);
        for needed in needs {
            nodes[needed].behind.union_with(&behind);
            nodes[needed].uncounted -= 1;
            ready.extend((nodes[needed].uncounted == 0).then_some(needed));
        }
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_waits_by_two_ways_counts_once() {
        let edges = [('d', 'b'), ('d', 'c'), ('b', 'a'), ('c', 'a'), ('f', 'e')];
        assert_eq!(waiting(&edges), HashMap::from([('a', 3), ('b', 1), ('c', 1), ('e', 1)]));
    }
}
