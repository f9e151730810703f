//! The evaluator's inner loops, compiled once for each width of vector instructions.
//!
//! They are plain loops over slices because `collect` is not inlined, and so would miss the wider instructions.

macro_rules! vectorised {
    ($($function:item)*) => {$(
        #[multiversion::multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl+avx2+fma", "x86_64+avx2+fma"))]
        $function
    )*};
}

vectorised! {
    pub(crate) fn map<A: Copy, R: Copy + Default, F: Fn(A) -> R>(values: &[A], f: F) -> Vec<R> {
        let mut results = vec![R::default(); values.len()];
        for (result, &value) in results.iter_mut().zip(values) {
            *result = f(value);
        }
        results
    }

    /// `f` of each number from `start` on.
    pub(crate) fn count<R: Copy + Default, F: Fn(u64) -> R>(start: u64, length: usize, f: F) -> Vec<R> {
        let mut results = vec![R::default(); length];
        for (offset, result) in results.iter_mut().enumerate() {
            *result = f(start.wrapping_add(offset as u64));
        }
        results
    }

    /// A side of length one stands for every lane.
    pub(crate) fn zip<A: Copy, B: Copy, R: Copy + Default, F: Fn(A, B) -> R>(left: &[A], right: &[B], f: F) -> Vec<R> {
        let mut results = vec![R::default(); left.len().max(right.len())];
        if let [b] = *right {
            for (result, &a) in results.iter_mut().zip(left) {
                *result = f(a, b);
            }
        } else if let [a] = *left {
            for (result, &b) in results.iter_mut().zip(right) {
                *result = f(a, b);
            }
        } else {
            for ((result, &a), &b) in results.iter_mut().zip(left).zip(right) {
                *result = f(a, b);
            }
        }
        results
    }

    /// Like [`map`], but in place.
    pub(crate) fn update<T: Copy, F: Fn(T) -> T>(mut values: Vec<T>, f: F) -> Vec<T> {
        for value in &mut values {
            *value = f(*value);
        }
        values
    }

    /// Like [`zip`], but in place: the result reuses the longer operand's memory.
    pub(crate) fn merge<T: Copy, F: Fn(T, T) -> T>(mut left: Vec<T>, mut right: Vec<T>, f: F) -> Vec<T> {
        if let [b] = *right {
            for a in &mut left {
                *a = f(*a, b);
            }
        } else if let [a] = *left {
            for b in &mut right {
                *b = f(a, *b);
            }
            return right;
        } else {
            for (a, &b) in left.iter_mut().zip(&right) {
                *a = f(*a, b);
            }
        }
        left
    }

    /// The bitwise or of `f(index, value)` over all values.
    pub(crate) fn union_by_place<A: Copy, F: Fn(u64, A) -> u64>(values: &[A], f: F) -> u64 {
        let mut all = 0;
        for (place, &value) in values.iter().enumerate() {
            all |= f(place as u64, value);
        }
        all
    }

    pub(crate) fn all_equal<A: Copy, F: Fn(A) -> u64>(left: &[A], right: &[u64], f: F) -> bool {
        let mut differences = 0;
        for (&a, &b) in left.iter().zip(right) {
            differences |= f(a) ^ b;
        }
        differences == 0 && left.len() == right.len()
    }

    /// The bitwise or of `f` over all values. With no early exit, it vectorises.
    pub(crate) fn union<A: Copy, F: Fn(A) -> u64>(values: &[A], f: F) -> u64 {
        let mut all = 0;
        for &value in values {
            all |= f(value);
        }
        all
    }

    pub(crate) fn any_equal<A: Copy + PartialEq>(left: &[A], right: &[A]) -> bool {
        let mut found = false;
        for (&a, &b) in left.iter().zip(right) {
            found |= a == b;
        }
        found
    }

    pub(crate) fn store<A: Copy, R, F: Fn(A) -> R>(values: &[A], results: &mut [R], f: F) {
        for (result, &value) in results.iter_mut().zip(values) {
            *result = f(value);
        }
    }
}
