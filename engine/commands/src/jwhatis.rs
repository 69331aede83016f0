//! `jwhatis`: what is at an address.

use std::fmt::{self, Display};
use std::io::Write;

use jweft_formats::AsText;
use jweft_model::text::{Count, Safe};
use jweft_model::{Identity, IdentityKind, Object, Stacks};
use jweft_target::Address;
use serde::Serialize;

use crate::context::{Context, Extent};
use crate::failure::Result;
use crate::records::FrameRecord;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Any number in hexadecimal; in a debugger, any expression
    #[arg(value_name = "ADDR", required = true)]
    address: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "address")]
struct Record<'a> {
    address: AsText<Address>,
    #[serde(flatten)]
    identity: IdentityRecord<'a>,
}

#[derive(Serialize)]
pub struct IdentityRecord<'a> {
    kind: &'static str,
    name: Option<&'a str>,
    offset: u64,
    detail: Option<&'a str>,
    object: Option<AsText<Object>>,
    frames: Vec<FrameRecord>,
}

impl<'a> IdentityRecord<'a> {
    pub fn new(identity: &'a Identity, stacks: &Stacks) -> Self {
        Self {
            kind: identity.kind.name(),
            name: Some(&*identity.name).filter(|name| !name.is_empty()),
            offset: identity.offset,
            detail: identity.detail.as_deref(),
            object: identity.object.map(AsText),
            frames: identity
                .frames
                .iter()
                .map(|&it| FrameRecord::new(stacks, it))
                .collect(),
        }
    }
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let (address, selected) = (cx.address(&args.address)?, cx.console.selected_thread());
    let (identity, stacks) = cx.read("memory", Extent::Little, |session| {
        let os_tid = selected.map(|tid| session.process().inner_tid(tid));
        Ok((
            session.identify(address, os_tid)?,
            session.vm().stacks().clone(),
        ))
    })?;
    let out = &mut cx.out;
    if out.json {
        let (address, identity) = (AsText(address), IdentityRecord::new(&identity, &stacks));
        return out.record(&Record { address, identity });
    }
    writeln!(out, "{address} is {}", Phrase(&identity))?;
    for &frame in &identity.frames {
        writeln!(out, "  at {}", out.palette.frame(&stacks, frame))?;
    }
    Ok(())
}

/// What follows "0x… is".
pub struct Phrase<'a>(pub &'a Identity);

impl Display for Phrase<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use IdentityKind::*;
        let Identity { kind, offset, .. } = *self.0;
        let (name, detail) = (Safe(&self.0.name), self.0.detail.as_deref().map(Safe));
        let object = self.0.object.map(|it| it.to_string()).unwrap_or_default();
        let plus = if offset == 0 {
            String::new()
        } else {
            format!("+{offset:#x}")
        };
        let into = if offset == 0 {
            String::new()
        } else {
            format!("{} bytes into ", Count(offset))
        };
        match (kind, &detail) {
            (Code, _) => write!(f, "in the compiled code of {name}{plus}")?,
            (Interpreter, _) => write!(f, "in the interpreter, in its code for {name}{plus}")?,
            (Stub, _) if name.0.is_empty() => {
                f.write_str("in the code cache, outside any method")?
            }
            (Stub, _) => write!(f, "in the stub {name}{plus}")?,
            (Method, _) => write!(f, "the VM's structure for the method {name}")?,
            (Class, _) => write!(f, "the VM's structure for the class {name}")?,
            (Thread, _) => write!(
                f,
                "{into}the VM's structure for thread {name}, which holds its JNIEnv"
            )?,
            (Object, _) if offset > 0 => write!(f, "{into}the {name} at {object}")?,
            (Object, Some(value)) => return write!(f, "the object {name} {value}"),
            (Object, None) => write!(f, "an object of {name}")?,
            (CompressedReference, _) => write!(f, "a compressed reference to {object} {name}")?,
            (Handle, Some(value)) => {
                return write!(f, "a JNI {name} reference to {object} {value}");
            }
            (Handle, None) => f.write_str(jweft_session::COLLECTED)?,
            (MethodId, _) => write!(f, "the jmethodID of {name}")?,
            (FieldId, _) => write!(f, "the jfieldID of {name}")?,
            (Stack, _) => write!(f, "in the stack of {name}")?,
            (StackGuard, _) => write!(f, "in the guard beyond the stack of {name}")?,
            (Library, Some(path)) if name.0.is_empty() => return write!(f, "in {path}{plus}"),
            (Library, _) => write!(f, "at {name}{plus}")?,
            (File, _) => write!(f, "in the mapped file {name}, at byte {}", Count(offset))?,
            (Memory, _) => write!(f, "in the mapping {name}")?,
            (Unmapped, _) => f.write_str("not mapped")?,
        }
        detail.map_or(Ok(()), |detail| write!(f, " ({detail})"))
    }
}
