//! The dominator tree of a graph, by the semi-NCA method of Georgiadis, without recursion.
//!
//! A node *dominates* another if every path from the first node of all to that one passes through it.

/// Takes a graph's nodes in the order of a depth-first search, and its other edges as that meets them.
pub struct Builder {
    parents: Vec<u32>,
    /// The semidominators, as far as the edges from earlier nodes tell them.
    semis: Vec<u32>,
    /// The edges from later nodes, each with its target first.
    back: Vec<(u32, u32)>,
}

impl Builder {
    /// A graph with node zero, and room for `count`.
    pub fn new(count: usize) -> Self {
        let first = || {
            let mut all = Vec::with_capacity(count);
            all.push(0);
            all
        };
        Self {
            parents: first(),
            semis: first(),
            back: Vec::new(),
        }
    }

    /// Adds the node that the search has come to from `parent`, and returns its number.
    pub fn add(&mut self, parent: u32) -> u32 {
        self.parents.push(parent);
        self.semis.push(parent);
        self.parents.len() as u32 - 1
    }

    /// Adds an edge between two nodes that the search has come to.
    pub fn link(&mut self, from: u32, to: u32) {
        let semi = &mut self.semis[to as usize];
        if from < to {
            *semi = from.min(*semi);
        } else if from > to && *semi != 0 {
            self.back.push((to, from));
        }
    }

    /// Each node's nearest dominator, whose number is lower than its own.
    /// `poll` is called now and then, and may end the work.
    pub fn finish<E>(self, poll: impl Fn() -> Result<(), E>) -> Result<Vec<u32>, E> {
        let poll = |step: usize| {
            if step.is_multiple_of(1 << 16) {
                poll()
            } else {
                Ok(())
            }
        };
        let Self {
            mut parents,
            mut semis,
            mut back,
        } = self;
        back.sort_unstable();
        // A forest of the nodes that are done. `least` is the least semidominator on the way to the ancestor.
        let (mut ancestors, mut least, mut path) = (parents.clone(), semis.clone(), Vec::new());
        for (step, (to, from)) in back.into_iter().rev().enumerate() {
            poll(step)?;
            let mut node = from as usize;
            while ancestors[node] > to {
                path.push(node as u32);
                node = ancestors[node] as usize;
            }
            while let Some(below) = path.pop().map(|it| it as usize) {
                (least[below], ancestors[below]) = (least[below].min(least[node]), ancestors[node]);
                node = below;
            }
            let to = to as usize;
            semis[to] = semis[to].min(least[from as usize]);
            least[to] = semis[to];
        }
        // Each dominator is sought up the tree, which may be as deep as a queue is long. So each node also has a jump
        // upwards, whose lengths are those of the skew binary numbers.
        let (mut jumps, mut depths) = (ancestors, least);
        for node in 1..parents.len() {
            poll(node)?;
            let (semi, mut above) = (semis[node], parents[node] as usize);
            while above as u32 > semi {
                above = if jumps[above] > semi {
                    jumps[above]
                } else {
                    parents[above]
                } as usize;
            }
            let jump = jumps[above] as usize;
            let is_doubled =
                depths[above] - depths[jump] == depths[jump] - depths[jumps[jump] as usize];
            jumps[node] = if is_doubled {
                jumps[jump]
            } else {
                above as u32
            };
            (parents[node], depths[node]) = (above as u32, depths[above] + 1);
        }
        Ok(parents)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The nodes that can be reached without passing `removed`.
    fn reached(edges: &[Vec<usize>], removed: Option<usize>) -> Vec<bool> {
        let (mut seen, mut pending) = (vec![false; edges.len()], vec![0]);
        while let Some(node) = pending.pop() {
            if Some(node) != removed && !std::mem::replace(&mut seen[node], true) {
                pending.extend(&edges[node]);
            }
        }
        seen
    }

    #[test]
    fn a_node_dominates_exactly_those_that_its_removal_cuts_off() {
        let mut seed = 7_u64;
        let mut random = |below: usize| {
            seed = seed
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            (seed >> 33) as usize % below
        };
        for _ in 0..2000 {
            let count = 2 + random(20);
            let edges = Vec::from_iter(
                (0..count).map(|_| Vec::from_iter((0..1 + random(3)).map(|_| random(count)))),
            );
            let (mut builder, mut order) = (Builder::new(count), vec![0]);
            let mut pending = Vec::from_iter(edges[0].iter().map(|&it| (0, it)));
            while let Some((from, node)) = pending.pop() {
                match order.iter().position(|&it| it == node) {
                    Some(to) => builder.link(from, to as u32),
                    None => {
                        let number = builder.add(from);
                        order.push(node);
                        pending.extend(edges[node].iter().map(|&it| (number, it)));
                    }
                }
            }
            let tree = builder.finish(|| Ok::<_, ()>(())).unwrap();
            for (above, &removed) in order.iter().enumerate().skip(1) {
                let left = reached(&edges, Some(removed));
                for (below, &node) in order.iter().enumerate() {
                    let mut chain = std::iter::successors(Some(below), |&it| {
                        (it > 0).then(|| tree[it] as usize)
                    });
                    assert_eq!(chain.any(|it| it == above), !left[node], "{edges:?}");
                }
            }
        }
    }
}
