//! Finds nested loops, and ranks blocks so that only a loop's next iteration goes backwards.
//!
//! This is a weak topological order (Bourdoncle, 1993), found by splitting strongly connected
//! components again and again. It does not depend on where the compiler put the blocks.

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, NodeFiltered, Reversed, Walker};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

/// Blocks are numbered in the order of discovery, so a loop's lowest number is a way into it.
pub type Graph = DiGraphMap<usize, (), FxBuildHasher>;

/// Only data mistaken for code nests deeper. Such blocks share their enclosing loop.
const MAX_NESTING: usize = 48;

#[derive(Default)]
pub struct Nesting {
    /// For each block: the ranks of its enclosing loops, outermost first, then its own.
    pub ranks: FxHashMap<usize, Vec<u32>>,
    /// The edges that start a new iteration, with the depth of their loop (1 is outermost).
    pub back_edges: FxHashMap<(usize, usize), usize>,
    next_rank: u32,
}

impl Nesting {
    pub fn of(graph: &Graph) -> Self {
        let mut nesting = Self::default();
        nesting.rank(graph, &[]);
        nesting
    }

    fn nested_rank(&mut self, enclosing: &[u32]) -> Vec<u32> {
        self.next_rank += 1;
        [enclosing, &[self.next_rank]].concat()
    }

    fn rank(&mut self, graph: &Graph, enclosing: &[u32]) {
        for mut blocks in kosaraju_scc(graph).into_iter().rev() {
            blocks.sort_unstable();
            let header = blocks[0];
            let is_loop = blocks.len() > 1 || graph.contains_edge(header, header);
            if !is_loop || enclosing.len() == MAX_NESTING {
                for block in blocks {
                    let ranks = self.nested_rank(enclosing);
                    self.ranks.insert(block, ranks);
                }
                continue;
            }
            let edges = blocks.iter().flat_map(|&block| graph.edges(block));
            let inside = edges.filter(|(_, to, _)| blocks.binary_search(to).is_ok());
            let mut body: Graph = inside.map(|(from, to, _)| (from, to)).collect();
            for latch in outer_latches(&body, header) {
                body.remove_edge(latch, header);
                self.back_edges.insert((latch, header), enclosing.len() + 1);
            }
            let ranks = self.nested_rank(enclosing);
            self.rank(&body, &ranks);
        }
    }
}

/// The blocks that end an iteration of the outermost loop at `header`.
///
/// In `for (...) { do draw(); while (rejected); ... }` both loops start at one instruction. A
/// latch that lies on the way to another closes an inner loop, or a retry would count as an
/// iteration of the outer one and shift all that follow.
fn outer_latches(body: &Graph, header: usize) -> Vec<usize> {
    let latches: Vec<usize> = body.neighbors_directed(header, petgraph::Incoming).collect();
    if latches.len() == 1 {
        return latches;
    }
    let without_header = NodeFiltered::from_fn(body, |block| block != header);
    let upstream = |latch: usize| -> FxHashSet<usize> {
        let backwards = Reversed(&without_header);
        let earlier = (latch != header).then(|| Dfs::new(backwards, latch).iter(backwards));
        earlier.into_iter().flatten().chain([header]).collect()
    };
    let reaching: Vec<_> = latches.iter().map(|&latch| (latch, upstream(latch))).collect();
    let is_inner = |latch: usize, own: &FxHashSet<usize>| {
        reaching.iter().any(|(other, theirs)| theirs.contains(&latch) && !own.contains(other))
    };
    reaching.iter().filter(|(latch, own)| !is_inner(*latch, own)).map(|(latch, _)| *latch).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn depths(edges: &[(usize, usize)]) -> Vec<usize> {
        let nesting = Nesting::of(&edges.iter().copied().collect());
        for edge in edges.iter().filter(|edge| !nesting.back_edges.contains_key(edge)) {
            assert!(nesting.ranks[&edge.0] < nesting.ranks[&edge.1], "{edge:?} goes backwards");
        }
        (0..nesting.ranks.len()).map(|block| nesting.ranks[&block].len() - 1).collect()
    }

    #[test]
    fn a_retry_at_the_top_of_a_loop_is_an_inner_loop() {
        assert_eq!(depths(&[(0, 1), (1, 1), (1, 2), (2, 1), (2, 3)]), [0, 2, 1, 0]);
        assert_eq!(depths(&[(0, 1), (1, 2), (2, 1), (2, 3), (3, 1), (3, 4)]), [0, 2, 2, 1, 0]);
    }

    #[test]
    fn two_arms_that_each_close_the_loop_share_it() {
        assert_eq!(depths(&[(0, 1), (0, 2), (1, 0), (2, 0), (1, 3), (2, 3)]), [1, 1, 1, 0]);
    }

    #[test]
    fn a_loop_with_two_ways_in_is_ordered() {
        assert_eq!(depths(&[(0, 1), (0, 2), (1, 2), (2, 1), (2, 3)]), [0, 1, 1, 0]);
    }
}
