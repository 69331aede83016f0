//! The method that a lambda runs. Its own class has a generated name, and one method that calls the real one.

use jweft_model::{Class, Mention, Result, Vm};

fn is_boxing(call: &Mention) -> bool {
    let is_box = &*call.class == "java.lang.Number" || jweft_classlib::is_box(&call.class);
    is_box && (&*call.name == "valueOf" || call.name.ends_with("Value"))
}

/// The call that a lambda or a method reference stands for. `None` for any other class.
pub(crate) fn target(vm: &dyn Vm, class: Class) -> Result<Option<Mention>> {
    let name = vm.heap().name_of(class)?;
    if !name.contains("$$Lambda") || name.starts_with('[') {
        return Ok(None);
    }
    let methods = vm.code(class, None)?;
    let is_own = |name: &str| {
        matches!(
            name,
            "<init>" | "<clinit>" | "get$Lambda" | "writeReplace" | "writeObject" | "readObject"
        )
    };
    let Some(body) = methods.iter().find(|it| !is_own(&it.name)) else {
        return Ok(None);
    };
    Ok(body
        .calls()
        .find(|it| !is_boxing(it))
        .or(body.calls().next_back())
        .cloned())
}

impl crate::Session {
    /// For a lambda's class, the method that it runs, as in `shop.Till::lambda$pay$0`. Untrusted text.
    pub fn lambda_name(&self, class: Class) -> Result<Option<String>> {
        // A lambda whose code can't be read keeps the name of its class.
        let call = target(self.vm(), class).ok().flatten();
        self.process().memory().check_cancelled()?;
        Ok(call.map(|it| format!("{}::{}", it.class, it.name.replace("<init>", "new"))))
    }
}
