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

/// A node further up, and a number that goes with the way there. It is laid out as the sum that later takes its place.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Link {
    above: u32,
    note: u32,
}

/// The finished tree.
pub struct Dominators {
    nearest: Vec<u32>,
    spare: (Vec<Link>, Vec<u32>),
}

/// For each node, what it dominates, itself included.
pub struct Retained {
    /// Its nearest dominator, whose number is lower than its own.
    pub dominators: Vec<u32>,
    pub bytes: Vec<u64>,
    pub objects: Vec<u32>,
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
    #[inline]
    pub fn add(&mut self, parent: u32) -> u32 {
        self.parents.push(parent);
        self.semis.push(parent);
        self.parents.len() as u32 - 1
    }

    /// Adds an edge between two nodes that the search has come to.
    #[inline]
    pub fn link(&mut self, from: u32, to: u32) {
        let semi = &mut self.semis[to as usize];
        if from < to {
            *semi = from.min(*semi);
        } else if from > to && *semi != 0 {
            self.back.push((to, from));
        }
    }

    /// `poll` is called now and then, and may end the work.
    pub fn finish<E>(self, poll: impl Fn() -> Result<(), E>) -> Result<Dominators, E> {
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
        // A forest of the nodes that are done, with the least semidominator on the way to each one's ancestor.
        let links = parents.iter().zip(&semis);
        let mut forest = Vec::from_iter(links.map(|(&above, &least)| Link { above, note: least }));
        let mut path = Vec::new();
        for (step, (to, from)) in back.into_iter().rev().enumerate() {
            poll(step)?;
            let mut node = from as usize;
            while forest[node].above > to {
                path.push(node as u32);
                node = forest[node].above as usize;
            }
            while let Some(below) = path.pop().map(|it| it as usize) {
                forest[below].above = forest[node].above;
                forest[below].note = forest[below].note.min(forest[node].note);
                node = below;
            }
            let to = to as usize;
            semis[to] = semis[to].min(forest[from as usize].note);
            forest[to].note = semis[to];
        }
        // Each dominator is sought up the tree, which may be as deep as a queue is long. So each node also has a jump
        // upwards, whose lengths are those of the skew binary numbers, and its depth.
        let mut jumps = forest;
        for node in 1..parents.len() {
            poll(node)?;
            let (semi, mut above) = (semis[node], parents[node]);
            while above > semi {
                let jump = jumps[above as usize].above;
                above = if jump > semi {
                    jump
                } else {
                    parents[above as usize]
                };
            }
            let first = jumps[above as usize];
            let second = jumps[first.above as usize];
            let is_doubled =
                first.note - second.note == second.note - jumps[second.above as usize].note;
            parents[node] = above;
            jumps[node] = Link {
                above: if is_doubled { second.above } else { above },
                note: first.note + 1,
            };
        }
        Ok(Dominators {
            nearest: parents,
            spare: (jumps, semis),
        })
    }
}

impl Dominators {
    /// Sums up the nodes' own `words`. A node of none is no object.
    pub fn retained(self, words: &[u32]) -> Retained {
        let (jumps, mut objects) = self.spare;
        // These take the place of the tables that are done with, since fresh memory costs more than the sums.
        let mut bytes =
            Vec::from_iter((jumps.into_iter().zip(words)).map(|(_, &it)| 8 * u64::from(it)));
        (objects.iter_mut().zip(words)).for_each(|(count, &it)| *count = u32::from(it > 0));
        for (node, &above) in self.nearest.iter().enumerate().skip(1).rev() {
            bytes[above as usize] += bytes[node];
            objects[above as usize] += objects[node];
        }
        Retained {
            dominators: self.nearest,
            bytes,
            objects,
        }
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
            let retained = builder.finish(|| Ok::<_, ()>(())).unwrap();
            let retained = retained.retained(&vec![2; order.len()]);
            let tree = &retained.dominators;
            for (above, &removed) in order.iter().enumerate().skip(1) {
                let left = reached(&edges, Some(removed));
                let lost = order.iter().filter(|&&it| !left[it]).count();
                assert_eq!(retained.objects[above] as usize, lost);
                assert_eq!(retained.bytes[above] as usize, 16 * lost);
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
