//! A kernel's parameters, as its driver describes them.

use std::fmt;

use cl3::kernel as cl;
use cl3::types::cl_kernel;

use super::argument::{Element, Value};
use super::handle::{decode, decode_text};

const ELEMENT_SIZES: [(Element, usize); 10] = [
    ("char", 1),
    ("uchar", 1),
    ("short", 2),
    ("ushort", 2),
    ("int", 4),
    ("uint", 4),
    ("long", 8),
    ("ulong", 8),
    ("float", 4),
    ("double", 8),
];

#[derive(Debug)]
pub(super) struct Parameter {
    name: String,
    type_name: String,
    kind: Kind,
    /// The element and the bytes of a number or vector, or of one that is pointed at.
    layout: Option<(Element, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Value,
    Buffer,
    Local,
    /// An image or a sampler.
    Opaque,
}

impl Parameter {
    /// `None` if the driver does not tell, as some do not for a program loaded from a binary.
    pub(super) fn query(kernel: cl_kernel, index: u32) -> Option<Self> {
        let ask = |parameter| cl::get_kernel_arg_data(kernel, index, parameter);
        let space = decode(ask(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER)).ok()?;
        let type_name = decode_text(ask(cl::CL_KERNEL_ARG_TYPE_NAME)).ok()?;
        Self::new(space, type_name, decode_text(ask(cl::CL_KERNEL_ARG_NAME)).unwrap_or_default())
    }

    fn new(space: u32, type_name: String, name: String) -> Option<Self> {
        let is_image = type_name.starts_with("image") && type_name.ends_with("_t");
        let kind = match space {
            _ if type_name.is_empty() => return None,
            cl::CL_KERNEL_ARG_ADDRESS_GLOBAL if is_image => Kind::Opaque,
            cl::CL_KERNEL_ARG_ADDRESS_GLOBAL | cl::CL_KERNEL_ARG_ADDRESS_CONSTANT => Kind::Buffer,
            cl::CL_KERNEL_ARG_ADDRESS_LOCAL => Kind::Local,
            cl::CL_KERNEL_ARG_ADDRESS_PRIVATE if type_name == "sampler_t" => Kind::Opaque,
            cl::CL_KERNEL_ARG_ADDRESS_PRIVATE => Kind::Value,
            _ => return None,
        };
        Some(Self { name, layout: layout(type_name.trim_end_matches(['*', ' '])), type_name, kind })
    }

    /// What the argument is, if it does not fit this parameter.
    pub(super) fn misfit(&self, argument: &Value<'_>) -> Option<String> {
        let (element, size) = self.layout.unzip();
        match (self.kind, argument) {
            (_, Value::Raw(_)) | (Kind::Local, Value::Local(_)) => None,
            (Kind::Value, Value::Bytes(bytes, given))
                if size.is_none_or(|size| size == bytes.len()) && agree(element, *given) =>
            {
                None
            }
            (Kind::Buffer, Value::Buffer(_, given)) if agree(element, *given) => None,
            (_, Value::Bytes(bytes, Some(given))) => {
                Some(format!("{} bytes of {given}", bytes.len()))
            }
            (_, Value::Bytes(bytes, None)) => Some(format!("a value of {} bytes", bytes.len())),
            (_, Value::Buffer(_, Some(given))) => Some(format!("a buffer of {given}")),
            (_, Value::Buffer(_, None)) => Some("a buffer".to_owned()),
            (_, Value::Local(_)) => Some("local memory".to_owned()),
        }
    }
}

/// As in the kernel's source.
impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = if self.kind == Kind::Local { "local " } else { "" };
        f.write_str(format!("{space}{} {}", self.type_name, self.name).trim_end())
    }
}

fn layout(type_name: &str) -> Option<(Element, usize)> {
    let (element, lanes) = type_name.split_at(type_name.trim_end_matches(char::is_numeric).len());
    let (element, size) = ELEMENT_SIZES.into_iter().find(|(name, _)| *name == element)?;
    let lanes = match lanes {
        "" => 1,
        "2" => 2,
        // A vector of three is stored as one of four.
        "3" | "4" => 4,
        "8" => 8,
        "16" => 16,
        _ => return None,
    };
    Some((element, size * lanes))
}

fn agree(wanted: Option<Element>, given: Option<Element>) -> bool {
    let takes_any = |element| matches!(element, None | Some("char" | "uchar"));
    wanted == given || takes_any(wanted) || takes_any(given)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_languages_own_names_have_a_layout() {
        assert_eq!(layout("uint"), Some(("uint", 4)));
        assert_eq!(layout("float3"), Some(("float", 16)));
        assert_eq!(layout("ulong16"), Some(("ulong", 128)));
        for own_name in ["uint256", "int32", "real", "uint_t", "8", ""] {
            assert_eq!(layout(own_name), None, "{own_name}");
        }
    }
}
