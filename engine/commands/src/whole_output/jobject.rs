//! `jobject`.

use expect_test::expect;
use jweft_model::Value;
use jweft_session::{Brief, Content, Declaration, Member, ObjectTree, OpenedObject, Place};

use super::synthetic::{brief, string};
use super::terminal::printed;

fn text(objects: impl Into<Vec<OpenedObject>>) -> String {
    let (objects, is_cut) = (objects.into(), false);
    let tree = ObjectTree { objects, is_cut };
    printed(|out| crate::objects::print(&tree, true, out))
}

fn opened(brief: Brief, depth: u32, members: Vec<Member>) -> OpenedObject {
    OpenedObject {
        members,
        ..OpenedObject::shut(brief, 40, depth)
    }
}

fn element(index: u32, content: Content) -> Member {
    Member {
        place: Place::Index(index),
        content,
        opens: None,
    }
}

/// `declaration` is as in source code: `int count`, or `static int count`.
fn field(declaration: &str, content: Content) -> Member {
    let of_class = declaration.strip_prefix("static ");
    let (type_name, name) = of_class.unwrap_or(declaration).split_once(' ').unwrap();
    Member {
        place: Place::Field(Declaration {
            name: name.into(),
            type_name: type_name.into(),
            declared_by: "shop.Order".into(),
            is_static: of_class.is_some(),
        }),
        ..element(0, content)
    }
}

#[test]
fn fields_are_shown_beneath_the_first_reference_to_their_object() {
    let order = || brief(0x7700_0000, "shop.Order");
    let counts = || Brief {
        length: Some(1000),
        ..brief(0x7700_0100, "[I")
    };
    let long_note = string(0x7700_0200, &"fragile ".repeat(20));
    let damaged = Content::Unavailable("0x8 is not in the heap".into());
    let mut fields = vec![
        field("int[] counts", Content::Object(counts())),
        field("long id", Content::Plain(Value::Long(9_000_000_000))),
        field("boolean paid", Content::Plain(Value::Boolean(false))),
        field("char grade", Content::Plain(Value::Char(0x1b))),
        field("double rate", Content::Plain(Value::Double(f64::INFINITY))),
        field("java.lang.String note", Content::Object(long_note)),
        field("java.lang.Object root", Content::Object(order())),
        field("shop.Order next", Content::Plain(Value::Reference(None))),
        field("shop.Customer customer", damaged),
    ];
    fields[0].opens = Some(1);
    let elements = [(0, 3), (1, 5)].map(|(at, it)| element(at, Content::Plain(Value::Int(it))));
    let mut array = opened(counts(), 1, elements.into());
    array.has_more = true;
    let objects = [opened(order(), 0, fields), array];
    expect![[r#"
        0x77000000 shop.Order, 40 B
          int[] counts = 0x77000100 int[1000]
            [0] = 3
            [1] = 5
            ... and 998 more elements; --limit N shows more
          long id = 9000000000
          boolean paid = false
          char grade = '\u001b'
          double rate = Infinity
          java.lang.String note = 0x77000200 "fragile fragile fragile fragile fragile fragile fragile fragile fragile fragile fragile fragile fragile fragile fragile "... (160 characters)
          java.lang.Object root = 0x77000000 shop.Order  (opened elsewhere)
          shop.Order next = null
          shop.Customer customer = <0x8 is not in the heap>
    "#]].assert_eq(&text(objects));
}

#[test]
fn a_class_shows_its_static_fields() {
    let count = field("static int count", Content::Plain(Value::Int(12)));
    let mut class = opened(brief(0x7700_0000, "java.lang.Class"), 0, vec![count]);
    class.brief.preview = Some("class shop.Order".into());
    expect![[r#"
        0x77000000 java.lang.Class class shop.Order, 40 B
          static int count = 12
    "#]]
    .assert_eq(&text([class]));
}

#[test]
fn a_string_that_was_asked_for_is_shown_whole() {
    let note = opened(string(0x7700_0200, &"fragile ".repeat(16)), 0, Vec::new());
    expect![[r#"
        0x77000200 java.lang.String "fragile fragile fragile fragile fragile fragile fragile fragile fragile fragile fragile fragile fragile fragile fragile fragile ", 40 B
    "#]].assert_eq(&text([note]));
}
