//! `sum` and `mean`, and the statistics of rows that `softmax` and `layer_norm` need.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::numbers::decay;
use super::tree::{Axes, Level, Tree};
use crate::kernels::call::{Items, KernelCall, array};
use crate::kernels::types::storage;
use crate::{DeviceError, Elem};

pub(super) const SUM: u32 = 0;
pub(super) const MAXIMUM: u32 = 1;
/// The sum of `exp(x - centre)`.
pub(super) const EXPONENTIALS: u32 = 2;
/// The sum of `(x - centre)²`.
pub(super) const SQUARES: u32 = 3;

/// One reduction of the job's first tensor, which holds floats.
pub(super) struct Reduction {
    pub(super) kind: u32,
    pub(super) input: usize,
    /// Where in the scratch memory each row's centre is.
    pub(super) centres: usize,
    /// Where in the scratch memory the results go, if not to the job's output.
    pub(super) results: Option<usize>,
    pub(super) divisor: usize,
}

pub(super) fn sum_or_mean<R: Runtime>(
    call: &KernelCall<'_, R>,
    axis: Option<usize>,
    mean: bool,
) -> Result<(), DeviceError> {
    let shape = &call.tensors[0].shape;
    let reduced = axis.map_or(0..shape.len(), |axis| axis..axis + 1);
    let [outer, length, inner] = [&shape[..reduced.start], &shape[reduced.clone()], &shape[reduced.end..]]
        .map(|axes| axes.iter().product::<u64>() as usize);
    let tree = Tree::new(Axes { outer, length, inner });
    if !call.stored().is_float() {
        return integers(call, &tree, length, mean);
    }
    let divisor = if mean { length } else { 1 };
    let reduction = Reduction { kind: SUM, input: call.start(0), centres: 0, results: None, divisor };
    floats(call, &tree, &call.scratch(call.accumulator(), tree.partials)?, &reduction)
}

pub(super) fn floats<R: Runtime>(
    call: &KernelCall<'_, R>,
    tree: &Tree,
    scratch: &Handle,
    reduction: &Reduction,
) -> Result<(), DeviceError> {
    let output = call.tensors.len() - 1;
    for stage in &tree.stages {
        for dispatch in call.dispatches(stage.items(), stage.rounds())? {
            let to_output = u32::from(reduction.results.is_none());
            fold_floats::launch::<R>(
                call.client,
                dispatch.grid.clone(),
                call.block,
                call.address,
                call.array(0),
                array(scratch, call.accumulator()),
                call.array(output),
                stage.level(reduction.input, reduction.results.unwrap_or(call.start(output))),
                FoldLaunch::new(reduction.kind, reduction.centres, reduction.divisor, to_output),
                dispatch.items(),
                call.lacks_exp(),
                call.types(),
            );
        }
    }
    Ok(())
}

#[derive(CubeLaunch, CubeType)]
struct Fold {
    kind: u32,
    centres: usize,
    divisor: usize,
    to_output: u32,
}

#[cube(launch, address_type = "dynamic")]
fn fold_floats<E: Float, A: Float>(
    x: &Array<E>,
    scratch: &mut Array<A>,
    out: &mut Array<E>,
    level: Level,
    fold: Fold,
    items: Items,
    #[comptime] lacks_exp: bool,
    #[define(E, A)] _types: [StorageType; 2],
) {
    for item in range_stepped(items.first(), items.end, items.stride()) {
        let first = level.first(item);
        let mut centre = A::from_int(0);
        if fold.kind >= EXPONENTIALS {
            centre = scratch[fold.centres + level.row(item)];
        }
        // Short runs are added up apart, so that no value meets a total far larger than itself.
        let mut run = A::from_int(0);
        let mut total = A::from_int(0);
        for step in 0..level.count(item) {
            let index = first + step * level.stride();
            let mut value = A::from_int(0);
            if level.is_first == 1 {
                value += A::cast_from(x[index]) - centre;
                if fold.kind == EXPONENTIALS {
                    value = decay::<A>(value, lacks_exp);
                } else if fold.kind == SQUARES {
                    value *= value;
                }
            } else {
                value = scratch[index];
            }
            if fold.kind == MAXIMUM {
                total = select(step == 0 || value > total, value, total);
            } else {
                run += value;
                total += select(step % 16 == 15, run, A::from_int(0));
                run = select(step % 16 == 15, A::from_int(0), run);
            }
        }
        total += run;
        // Vulkan's division may be inexact even by 1.
        if level.is_last == 1 && fold.divisor > 1 {
            total /= A::cast_from(fold.divisor);
        }
        if level.is_last == 1 && fold.to_output == 1 {
            out[level.to + item] = E::cast_from(total);
        } else {
            scratch[level.to + item] = total;
        }
    }
}

fn integers<R: Runtime>(call: &KernelCall<'_, R>, tree: &Tree, length: usize, mean: bool) -> Result<(), DeviceError> {
    let elem = call.tensors[0].elem;
    let word = if call.address == AddressType::U64 { Elem::U64 } else { call.accumulator() };
    let bits = 8 * word.size() as u32;
    let sign = u64::from(mean && elem.is_signed_integer()) << (8 * elem.size() - 1);
    let scratch = call.scratch(word, 2 * tree.partials)?;
    for stage in &tree.stages {
        for dispatch in call.dispatches(stage.items(), stage.rounds() + u64::from(bits) + 1)? {
            fold_integers::launch::<R>(
                call.client,
                dispatch.grid.clone(),
                call.block,
                call.address,
                call.array(0),
                array(&scratch, word),
                call.array(1),
                stage.level(call.start(0), call.start(1)),
                QuotientLaunch::new(InputScalar::new(sign, storage(word)), if mean { length } else { 0 }, bits),
                dispatch.items(),
                [call.stored(), word].map(storage),
            );
        }
    }
    Ok(())
}

#[derive(CubeLaunch, CubeType)]
struct Quotient {
    /// The sign bit of a signed mean, else 0. Flipping it adds the same to every value and leaves none negative.
    sign: InputScalar,
    /// 0 for a sum.
    divisor: usize,
    /// The width of a word.
    bits: u32,
}

/// Adds in two words, so that a mean is right where the sum does not fit the type.
#[cube(launch, address_type = "dynamic")]
fn fold_integers<E: Int, W: Int>(
    x: &Array<E>,
    scratch: &mut Array<W>,
    out: &mut Array<E>,
    level: Level,
    quotient: Quotient,
    items: Items,
    #[define(E, W)] _types: [StorageType; 2],
) {
    for item in range_stepped(items.first(), items.end, items.stride()) {
        let first = level.first(item);
        let mut low = W::from_int(0);
        let mut high = W::from_int(0);
        for step in 0..level.count(item) {
            let index = first + step * level.stride();
            let before = low;
            if level.is_first == 1 {
                low += W::cast_from(x[index]) ^ quotient.sign.get::<W>();
            } else {
                low += scratch[2 * index];
                high += scratch[2 * index + 1];
            }
            high += W::cast_from(low < before);
        }
        if level.is_last == 0 {
            scratch[2 * (level.to + item)] = low;
            scratch[2 * (level.to + item) + 1] = high;
        } else if quotient.divisor == 0 {
            out[level.to + item] = E::cast_from(low);
        } else {
            out[level.to + item] = E::cast_from(divide::<W>(high, low, &quotient));
        }
    }
}

/// A long division, a bit at a time, that truncates towards the signed zero.
#[cube]
fn divide<W: Int>(high: W, low: W, quotient: &Quotient) -> W {
    let one = W::from_int(1);
    let top = W::cast_from(quotient.bits - 1);
    let divisor = W::cast_from(quotient.divisor);
    let mut rest = high;
    let mut result = low;
    for _ in 0..quotient.bits {
        // The divisor counts addresses, so its top bit is clear and this shift loses nothing.
        rest = (rest << one) | (result >> top);
        let fits = rest >= divisor;
        result = (result << one) | W::cast_from(fits);
        rest -= select(fits, divisor, W::from_int(0));
    }
    let sign = quotient.sign.get::<W>();
    (result + W::cast_from(result < sign && rest != W::from_int(0))) ^ sign
}
