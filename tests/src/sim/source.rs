//! Where the generator's choices come from: a seed, or a fuzzer's bytes.

/// A supply of choices.
#[derive(Clone, Debug)]
pub enum Source<'a> {
    /// The state of a SplitMix64 sequence. It is written out here because a seed must mean the
    /// same run for good, which no library promises.
    Seed(u64),
    /// One byte for each choice, and zeros once they run out. So a small change to the bytes is a
    /// small change to the run.
    Bytes(&'a [u8]),
}

impl Source<'_> {
    /// A number below `bound`. From bytes it is also below 256.
    pub fn below(&mut self, bound: usize) -> usize {
        let raw = match self {
            Self::Seed(state) => {
                *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
                let mixed = (*state ^ (*state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
                let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
                ((mixed ^ (mixed >> 31)) >> 32) as usize
            }
            Self::Bytes(bytes) => bytes.split_off_first().map_or(0, |&byte| byte.into()),
        };
        raw % bound
    }

    /// Whether a fuzzer's bytes have run out.
    pub fn is_spent(&self) -> bool {
        matches!(self, Self::Bytes([]))
    }

    pub(super) fn byte(&mut self) -> u8 {
        self.below(256) as u8
    }

    /// False once the bytes have run out.
    pub(super) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    /// One of `options`.
    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// An index into `weights`, which add up to at most 256.
    pub(super) fn weighted(&mut self, weights: &[u8]) -> usize {
        let mut rest = self.below(weights.iter().map(|&weight| usize::from(weight)).sum());
        let is_chosen =
            |&weight: &u8| rest.checked_sub(weight.into()).map(|left| rest = left).is_none();
        weights.iter().position(is_chosen).expect("the choice is below the sum")
    }
}
