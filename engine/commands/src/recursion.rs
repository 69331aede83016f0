//! Folds the recursions of a stack that is shown as text.
//!
//! A recursion is a stretch of lines that have all been shown, and that go round a few places many times. Their order
//! plays no part, so a parser or a tree walk folds as a plain loop does.

use std::fmt::{self, Display};
use std::hash::Hash;

use jweft_model::text::{Count, Plural};
use rustc_hash::FxHashSet;

/// A stretch is folded if it has at least this many lines for each of its places.
const ROUNDS: usize = 3;

/// A piece of a folded stack.
#[derive(Debug, PartialEq, Eq)]
pub enum Piece {
    /// The line at this index.
    Line(usize),
    Repeats(Repeats),
}

/// Lines that are left out, since each equals one of the last `places` distinct lines above them.
#[derive(Debug, PartialEq, Eq)]
pub struct Repeats {
    pub frames: usize,
    places: usize,
}

impl Display for Repeats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "... and {} in the same ",
            Plural(self.frames, "more frame")
        )?;
        match self.places {
            1 => f.write_str("place"),
            places => write!(f, "{} places", Count(places as u64)),
        }
    }
}

/// What to show of `lines`. A stretch of fewer than `shortest` lines is never folded.
pub fn fold<T: Eq + Hash>(lines: &[T], shortest: usize) -> Vec<Piece> {
    let (mut pieces, mut shown, mut next) = (Vec::new(), FxHashSet::default(), 0);
    while next < lines.len() {
        if shown.insert(&lines[next]) {
            pieces.push(Piece::Line(next));
            next += 1;
            continue;
        }
        let known = lines[next..].iter().take_while(|it| shown.contains(it));
        let stretch = next..next + known.count();
        let places = FxHashSet::from_iter(&lines[stretch.clone()]);
        if stretch.len() < shortest.max(ROUNDS * places.len()) {
            pieces.extend(stretch.clone().map(Piece::Line));
        } else if ends_with(&lines[..next], &places) {
            pieces.push(Piece::Repeats(Repeats {
                frames: stretch.len(),
                places: places.len(),
            }));
        } else {
            // Its places were shown further up. They are shown again, so that the count follows them.
            shown = FxHashSet::default();
            continue;
        }
        next = stretch.end;
    }
    pieces
}

/// Whether `places` are the last distinct lines of `lines`.
fn ends_with<T: Eq + Hash>(lines: &[T], places: &FxHashSet<&T>) -> bool {
    let mut met = FxHashSet::default();
    let mut last = lines.iter().rev().take_while(|line| places.contains(line));
    last.any(|line| met.insert(line) && met.len() == places.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a line, and a fold reads `(frames/places)`.
    fn folded(lines: &str) -> String {
        let pieces = fold(lines.as_bytes(), 0).into_iter();
        pieces
            .map(|piece| match piece {
                Piece::Line(index) => lines[index..=index].to_owned(),
                Piece::Repeats(it) => format!("({}/{})", it.frames, it.places),
            })
            .collect()
    }

    #[test]
    fn a_recursion_through_any_number_of_methods_is_counted() {
        assert_eq!(folded("xaaaay"), "xa(3/1)y");
        assert_eq!(folded(&format!("x{}y", "abc".repeat(100))), "xabc(297/3)y");
        assert_eq!(folded("xabbabaaabbbabay"), "xab(12/2)y");
    }

    #[test]
    fn lines_that_come_again_a_few_times_are_all_shown() {
        for lines in ["xaaay", "abcabcabc", "abxabyabzab"] {
            assert_eq!(folded(lines), lines);
        }
    }

    #[test]
    fn a_count_follows_the_places_that_it_stands_for() {
        assert_eq!(folded("abcaaaaa"), "abca(4/1)");
        assert_eq!(folded("ababababcabababab"), "ab(6/2)cab(6/2)");
    }
}
