//! Where the lines of inlined code came from. Kotlin's compiler numbers them past the end of the file, and explains
//! those numbers in the class's `SourceDebugExtension`, in the format of JSR 45.

use std::rc::Rc;

use crate::java_name;

/// A line of an inline function, as part of its caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inlined {
    /// The line of the call, in the class's own file. A copy of a library's class has none.
    pub call_line: Option<i32>,
    /// The class that declares the inline function. Untrusted text.
    pub class: Rc<str>,
    /// Its file. Untrusted text.
    pub file: Rc<str>,
    /// The line there.
    pub line: i32,
}

impl Inlined {
    /// Whether it was written anywhere. The compiler puts code that has no line into a file that doesn't exist.
    pub fn has_origin(&self) -> bool {
        &*self.file != "fake.kt"
    }
}

/// `count` lines of a file from `input` on, each of which became `step` lines from `output` on.
struct Run {
    input: i64,
    file: u32,
    count: i64,
    output: i64,
    step: i64,
}

#[derive(Default)]
struct Stratum {
    /// Each with its number, its name and its class.
    files: Vec<(u32, Rc<str>, Rc<str>)>,
    runs: Vec<Run>,
}

/// One class's map.
#[derive(Default)]
pub struct SourceMap {
    /// The stratum "Kotlin": where each line was written.
    origins: Stratum,
    /// The stratum "KotlinDebug": the call that each inlined line belongs to.
    calls: Stratum,
}

impl Run {
    /// `INPUT[#FILE][,COUNT]:OUTPUT[,STEP]`, where the file is otherwise that of the run before.
    fn parse(text: &str, last_file: u32) -> Option<Self> {
        let number = |text: &str| text.parse::<u32>().ok();
        let (input, output) = text.split_once(':')?;
        let (input, count) = input.split_once(',').unwrap_or((input, "1"));
        let (output, step) = output.split_once(',').unwrap_or((output, "1"));
        let (input, file) = match input.split_once('#') {
            Some((input, file)) => (input, number(file)?),
            None => (input, last_file),
        };
        Some(Self {
            input: number(input)?.into(),
            file,
            count: number(count)?.into(),
            output: number(output)?.into(),
            step: number(step).filter(|&it| it > 0)?.into(),
        })
    }
}

impl Stratum {
    fn find(&self, line: i32) -> Option<(u32, i32)> {
        self.runs.iter().find_map(|run| {
            let offset = (i64::from(line) - run.output).div_euclid(run.step);
            let input = i32::try_from(run.input + offset).ok()?;
            (0..run.count)
                .contains(&offset)
                .then_some((run.file, input))
        })
    }
}

impl SourceMap {
    /// What is malformed, or is not Kotlin's, is left out.
    pub fn parse(text: &str) -> Self {
        let (mut map, mut other) = (Self::default(), Stratum::default());
        let (mut name, mut section, mut lines) = ("", "", text.lines());
        while let Some(line) = lines.next() {
            let stratum = match name {
                "Kotlin" => &mut map.origins,
                "KotlinDebug" => &mut map.calls,
                _ => &mut other,
            };
            if line.starts_with('*') {
                (name, section) = (line.strip_prefix("*S ").unwrap_or(name), line);
            } else if section == "*L" {
                let last_file = stratum.runs.last().map_or(0, |it| it.file);
                stratum.runs.extend(Run::parse(line, last_file));
            } else if section == "*F" {
                let class = line.starts_with('+').then(|| lines.next()).flatten();
                if let Some((number, file)) = line.trim_start_matches("+ ").split_once(' ')
                    && let Ok(number) = number.parse()
                {
                    stratum
                        .files
                        .push((number, file.into(), java_name(class.unwrap_or_default())));
                }
            }
        }
        map
    }

    /// `None` for a line that is the file's own.
    pub fn inlined(&self, line: i32) -> Option<Inlined> {
        let (number, origin) = self.origins.find(line)?;
        let position = self.origins.files.iter().position(|it| it.0 == number)?;
        let (_, file, class) = self.origins.files[position].clone();
        (position > 0 || origin != line).then(|| Inlined {
            call_line: self.calls.find(line).map(|it| it.1),
            class,
            file,
            line: origin,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: &str = "SMAP\nTill.kt\nKotlin\n*S Kotlin\n*F\n+ 1 Till.kt\nshop/TillKt\n+ 2 Mutex.kt\n\
        kotlinx/coroutines/sync/MutexKt\n*L\n1#1,50:1\n116#2,11:51\n7#1,2:62\n*S KotlinDebug\n*F\n+ 1 Till.kt\nshop/TillKt\n\
        *L\n12#1:51,11\n30#1:62,2\n*E\n";

    fn place(map: &str, line: i32) -> Option<String> {
        let it = SourceMap::parse(map).inlined(line)?;
        Some(format!(
            "{:?} {} {}:{}",
            it.call_line, it.class, it.file, it.line
        ))
    }

    #[test]
    fn a_line_past_the_end_of_the_file_has_its_call_and_its_origin() {
        let of_library = "Some(12) kotlinx.coroutines.sync.MutexKt Mutex.kt:120";
        assert_eq!(place(MAP, 55).unwrap(), of_library);
        assert_eq!(place(MAP, 63).unwrap(), "Some(30) shop.TillKt Till.kt:8");
        assert_eq!(
            [-1, 1, 50, 64].map(|line| place(MAP, line)),
            [const { None }; 4]
        );
    }

    #[test]
    fn malformed_runs_are_left_out() {
        for run in [
            "116#2,11:51,0",
            "116#9,11:51",
            "4294967295#2,4294967295:51",
            ":",
        ] {
            assert_eq!(place(&MAP.replace("116#2,11:51", run), 55), None);
        }
    }
}
