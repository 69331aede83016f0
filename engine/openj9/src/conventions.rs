//! Checks the facts in `linkage` against the blob, as far as a blob repeats them.

use jweft_model::{Error, Result};

use crate::blob::Catalogue;
use crate::linkage::{PRESERVED, RAS_BLOB, REGISTERS, SLOT, STACK_TAGS, glue};

/// Refuses a VM whose blob contradicts what jweft assumes. A fact that the blob is silent on passes.
pub fn check(blob: &dyn Catalogue) -> Result<()> {
    let constant = |name: &str, assumed| (name.to_owned(), blob.constant(name), assumed);
    let member = |structure: &str, name: &str, assumed| {
        (
            format!("{structure}.{name}"),
            blob.offset(structure, name),
            assumed,
        )
    };
    let tags =
        ["J9SF_A0_INVISIBLE_TAG", "J9_STACK_FLAGS_ARGS_ALIGNED"].map(|name| blob.constant(name));
    let mut facts = vec![
        member("J9RAS", "ddrData", RAS_BLOB),
        constant("J9SW_POTENTIAL_SAVED_REGISTERS", REGISTERS.len() as u64),
        constant("J9SW_JIT_CALLEE_PRESERVED_SIZE", PRESERVED.len() as u64),
        constant("J9SW_ARGUMENT_REGISTER_COUNT", glue::ARGUMENT_REGISTERS),
        // A call pushes its return address and nothing else.
        constant("J9SW_JIT_STACK_SLOTS_USED_BY_CALL", 1),
        (
            "the size of TR_ByteCodeInfo".to_owned(),
            blob.size("TR_ByteCodeInfo"),
            size_of::<u32>() as u64,
        ),
        (
            "the tags of a saved stack address".to_owned(),
            tags.into_iter()
                .flatten()
                .reduce(|all, tag| all | tag)
                .map(|tags| tags | STACK_TAGS),
            STACK_TAGS,
        ),
    ];
    for (number, name) in (0..).zip(REGISTERS) {
        facts.push(member(
            "J9JITGPRSpillArea",
            &format!("jitGPRs.named.{name}"),
            number * SLOT,
        ));
    }
    if let Some(first) = blob.offset("J9SFJ2IFrame", "jit_rbx") {
        for (place, number) in (0..).zip(PRESERVED) {
            facts.push(member(
                "J9SFJ2IFrame",
                &format!("jit_{}", REGISTERS[number]),
                first + place * SLOT,
            ));
        }
    }
    for (name, found, assumed) in facts {
        if let Some(found) = found.filter(|&found| found != assumed) {
            return Err(Error::unsupported(format!(
                "it gives {found} for {name}, where jweft knows only {assumed}"
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A synthetic blob that knows one name.
    struct Only(&'static str, u64);

    impl Catalogue for Only {
        fn size(&self, structure: &str) -> Option<u64> {
            self.constant(structure)
        }

        fn offset(&self, _: &str, field: &str) -> Option<u64> {
            self.constant(field)
        }

        fn constant(&self, name: &str) -> Option<u64> {
            (name == self.0).then_some(self.1)
        }
    }

    #[test]
    fn a_blob_that_contradicts_an_assumption_is_refused_by_its_name() {
        for (name, right) in [
            ("jitGPRs.named.rdi", 32),
            ("J9SW_ARGUMENT_REGISTER_COUNT", 4),
            ("TR_ByteCodeInfo", 4),
        ] {
            assert!(check(&Only(name, right)).is_ok());
            let refusal = check(&Only(name, right + 8)).unwrap_err().to_string();
            assert!(refusal.contains(name), "{refusal}");
        }
    }
}
