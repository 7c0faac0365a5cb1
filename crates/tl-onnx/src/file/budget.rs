//! Bounds the memory and the stack that a file can take, before it is decoded.
//!
//! Two bytes of a file can stand for an empty message of hundreds, and the decoder aborts when it
//! runs out of memory. So this walks the encoded fields first, and charges for each.

use prost::encoding::{WireType, decode_key, decode_varint};
use tl_nn::Result;

use super::damaged;
use crate::error::bail;

const BUDGET: u64 = 512 << 20;
/// Allows subgraphs 16 deep, at three messages each, and the types within the innermost.
const MAX_DEPTH: usize = 56;

/// These cover the spare capacity of lists, and what is built from each item later.
const MESSAGE_COST: u64 = 1024;
const STRING_COST: u64 = 128;
const CHARACTER_COST: u64 = 4;
const SETTING_COST: u64 = 64;

#[derive(Clone, Copy)]
enum Message {
    Model,
    Graph,
    Node,
    Attribute,
    Tensor,
    ValueInfo,
    Type,
    TensorType,
    Sequence,
    Map,
    Shape,
    /// One with only strings and single numbers.
    Flat,
}

enum Field {
    Message(Message),
    String,
    /// A list of varints, and the cost of each.
    Varints(u64),
    /// A list of floats, and the cost of each four bytes.
    Floats(u64),
    /// A single number, raw data, which isn't copied, or a field that is skipped.
    Free,
}

fn field(message: Message, tag: u32) -> Field {
    use Message::*;
    match (message, tag) {
        (Model, 7) | (Attribute, 6) => Field::Message(Graph),
        (Graph, 1) => Field::Message(Node),
        (Node, 5) => Field::Message(Attribute),
        (Graph, 5) | (Attribute, 5) => Field::Message(Tensor),
        (Graph, 11 | 12) => Field::Message(ValueInfo),
        (ValueInfo | Map, 2) | (Sequence, 1) => Field::Message(Type),
        (Type, 1) => Field::Message(TensorType),
        (Type, 4) => Field::Message(Sequence),
        (Type, 5) => Field::Message(Map),
        (TensorType, 2) => Field::Message(Shape),
        (Model, 8 | 14) | (Graph, 15) | (Tensor, 13) | (Shape, 1) => Field::Message(Flat),
        (Model, 2..=4 | 6) | (Graph, 2) | (Node, 1..=4 | 7) | (Attribute, 1 | 4 | 9) => {
            Field::String
        }
        (Tensor, 8) | (ValueInfo, 1) | (Flat, 1 | 2) => Field::String,
        (Attribute, 7) => Field::Floats(SETTING_COST),
        (Attribute, 8) | (Tensor, 1) => Field::Varints(SETTING_COST),
        (Tensor, 4 | 10) => Field::Floats(8),
        (Tensor, 5 | 7 | 11) => Field::Varints(16),
        _ => Field::Free,
    }
}

pub(super) fn check(model: &[u8]) -> Result<()> {
    charge(Message::Model, model, 0, &mut 0)
}

fn charge(message: Message, mut bytes: &[u8], depth: usize, spent: &mut u64) -> Result<()> {
    if depth > MAX_DEPTH {
        bail!(Format, "it is nested too deeply: subgraphs may be 16 deep");
    }
    while !bytes.is_empty() {
        let (tag, wire_type) = decode_key(&mut bytes).map_err(damaged)?;
        let content = take_content(wire_type, &mut bytes)?;
        let len = content.len() as u64;
        *spent += match field(message, tag) {
            Field::Message(inner) => {
                charge(inner, content, depth + 1, spent)?;
                MESSAGE_COST
            }
            Field::String => STRING_COST + CHARACTER_COST * len,
            Field::Varints(cost) => {
                cost * content.iter().filter(|&&byte| byte < 0x80).count() as u64
            }
            Field::Floats(cost) => cost * (len / 4),
            // Not nothing, which bounds the time for a file that is all such fields.
            Field::Free => 8,
        };
        if *spent > BUDGET {
            bail!(
                Format,
                "it is too large: apart from raw data, a model may take {} MiB of memory, which is about 100,000 nodes",
                BUDGET >> 20
            );
        }
    }
    Ok(())
}

/// Splits off the value of the field whose key has just been read.
fn take_content<'a>(wire_type: WireType, bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let len = match wire_type {
        WireType::Varint => {
            bytes
                .iter()
                .take(10)
                .take_while(|&&byte| byte >= 0x80)
                .count() as u64
                + 1
        }
        WireType::ThirtyTwoBit => 4,
        WireType::SixtyFourBit => 8,
        WireType::LengthDelimited => decode_varint(bytes).map_err(damaged)?,
        WireType::StartGroup | WireType::EndGroup => return Err(damaged("it has a group field")),
    };
    let content = usize::try_from(len)
        .ok()
        .and_then(|len| bytes.split_off(..len));
    content.ok_or_else(|| damaged("it ends within a field"))
}
