//! Einstein summation, as a chain of batched matrix products.

use tl_nn::{Result, Tensor};

use super::call::Call;
use super::operator::{Kernel, MANY, Operator, kernel, op, refused};
use super::spec::Spec;
use crate::error::{Text, bail};
use crate::file::MAX_RANK;

pub(super) const OPERATORS: &[Operator] = &[op("Einsum", 1..=MANY, einsum)];

/// Stands for `...`, until the ranks are known. Then numbers below [`MAX_RANK`] label its dimensions.
const ELLIPSIS: u8 = b'*';
const MOST_OPERANDS: usize = 32;

/// A letter for each dimension.
type Labels = Vec<u8>;

fn einsum(spec: &mut Spec) -> Kernel {
    let equation: String = spec.required("equation");
    let Some((terms, result)) =
        parse(&equation).filter(|(terms, _)| terms.len() == spec.inputs.len())
    else {
        spec.refuse(format_args!("the equation \"{}\"", Text(&equation)));
        return refused();
    };
    kernel(move |call| evaluate(call, &terms, &result))
}

/// None for an invalid equation, or one that takes a diagonal.
fn parse(equation: &str) -> Option<(Vec<Labels>, Labels)> {
    let term = |text: &str| {
        let labels = text.replace("...", "*").into_bytes();
        let is_valid = |(i, label): (usize, &u8)| {
            (label.is_ascii_alphabetic() || *label == ELLIPSIS) && !labels[..i].contains(label)
        };
        labels
            .iter()
            .enumerate()
            .all(is_valid)
            .then(|| labels.clone())
    };
    let equation = equation.replace(' ', "");
    let (left, right) = equation
        .split_once("->")
        .map_or((&*equation, None), |(left, right)| (left, Some(right)));
    let terms: Vec<Labels> = left
        .splitn(MOST_OPERANDS, ',')
        .map(term)
        .collect::<Option<_>>()?;
    let uses = |label: &u8| terms.iter().filter(|term| term.contains(label)).count();
    let result = match right {
        Some(text) => term(text).filter(|labels| {
            labels
                .iter()
                .all(|label| *label == ELLIPSIS || uses(label) > 0)
        })?,
        None => [ELLIPSIS]
            .into_iter()
            .chain((b'A'..=b'z').filter(|label| uses(label) == 1))
            .collect(),
    };
    Some((terms, result))
}

/// Replaces the ellipsis with `count` labels, which line up from the right.
fn spelled_out(term: &[u8], count: usize) -> Labels {
    let labels = |&label: &u8| {
        if label == ELLIPSIS {
            (0..count as u8).rev().collect()
        } else {
            vec![label]
        }
    };
    term.iter().flat_map(labels).collect()
}

fn evaluate(call: &Call, terms: &[Labels], result: &[u8]) -> Result<Tensor> {
    let mut operands = Vec::new();
    for (term, x) in terms.iter().zip(call.all()) {
        let labels = spelled_out(term, (x.ndim() + 1).saturating_sub(term.len()));
        if labels.len() != x.ndim() {
            bail!(
                Shape,
                "the equation doesn't fit an input of shape {:?}",
                x.shape()
            );
        }
        operands.push(Operand {
            tensor: x.clone(),
            labels,
        });
    }
    let is_used = |label: &u8| {
        operands
            .iter()
            .any(|operand| operand.labels.contains(label))
    };
    let result: Labels = spelled_out(result, MAX_RANK)
        .into_iter()
        .filter(is_used)
        .collect();
    let mut product = operands[0].clone();
    for (i, next) in operands.iter().enumerate().skip(1) {
        let later = operands[i + 1..].iter().flat_map(|operand| &operand.labels);
        product = product.times(next, &later.chain(&result).copied().collect::<Labels>())?;
    }
    product.reduced_to(&result)?.to_dtype(call.input(0).dtype())
}

#[derive(Clone)]
struct Operand {
    tensor: Tensor,
    labels: Labels,
}

impl Operand {
    fn dim(&self, label: &u8) -> Option<usize> {
        self.labels.iter().position(|own| own == label)
    }

    fn size(&self, label: &u8) -> usize {
        self.dim(label).map_or(1, |dim| self.tensor.shape()[dim])
    }

    fn labels_where(&self, keep: impl Fn(&u8) -> bool) -> Labels {
        self.labels.iter().copied().filter(keep).collect()
    }

    /// Puts the dimensions of `kept` in that order, and sums over the others.
    fn reduced_to(&self, kept: &[u8]) -> Result<Tensor> {
        let order = [kept, &self.labels_where(|label| !kept.contains(label))].concat();
        let x = self.tensor.permute(
            order
                .iter()
                .filter_map(|label| self.dim(label))
                .collect::<Vec<_>>(),
        )?;
        if kept.len() == order.len() {
            Ok(x)
        } else {
            x.sum((kept.len()..order.len()).collect::<Vec<_>>())
        }
    }

    /// The product, summed over the labels that aren't `needed`.
    fn times(&self, other: &Self, needed: &[u8]) -> Result<Self> {
        let batch =
            self.labels_where(|label| other.labels.contains(label) && needed.contains(label));
        let depth =
            self.labels_where(|label| other.labels.contains(label) && !needed.contains(label));
        let rows =
            self.labels_where(|label| !other.labels.contains(label) && needed.contains(label));
        let cols =
            other.labels_where(|label| !self.labels.contains(label) && needed.contains(label));
        let size = |label: &u8| {
            if self.size(label) == 1 {
                other.size(label)
            } else {
                self.size(label)
            }
        };
        let sizes = |labels: &[u8]| labels.iter().map(size).collect::<Vec<_>>();
        let matrices = |operand: &Self, groups: [&[u8]; 3]| {
            let x = operand
                .reduced_to(&groups.concat())?
                .expand(sizes(&groups.concat()))?;
            x.reshape(groups.map(|group| sizes(group).iter().product::<usize>()))
        };
        let product = matrices(self, [&batch, &rows, &depth])?
            .matmul(&matrices(other, [&batch, &depth, &cols])?)?;
        let labels = [batch, rows, cols].concat();
        Ok(Self {
            tensor: product.reshape(sizes(&labels))?,
            labels,
        })
    }
}
