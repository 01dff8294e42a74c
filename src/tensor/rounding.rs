//! From a tensor's size to the figure that a failure message prints for it.

use crate::parse::failure::Failure;
use crate::report::Backend;
use crate::size::{GIB, KIB, MIB};

/// The sizes of the tensors that would have produced a message's "Tried to allocate".
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Request {
    least: f64,
    most: f64,
}

impl Request {
    /// `None` for a request so small that nearly any tensor rounds to it, such as 2 MiB and 20 MiB.
    pub fn new(tried: u64, failure: &Failure) -> Option<Self> {
        if tried <= 20 * MIB {
            return None;
        }
        let (printed, segment) = (tried as f64, (2 * MIB) as f64);
        // Two decimals are printed.
        let slack = if tried > GIB { GIB } else { MIB } as f64 / 200.0;
        let (least, most) = (printed - slack, printed + slack);
        Some(match failure.backend {
            Backend::Host | Backend::Directml => Self { least: printed, most: printed },
            _ if failure.tried_is_exact || failure.backend == Backend::Mps => Self { least, most },
            // PyTorch 1.0 rounded to 128 KiB.
            _ if tried <= GIB && !tried.is_multiple_of(2 * MIB) => {
                Self { least: least - (128 * KIB) as f64, most }
            }
            _ => Self {
                least: ((least / segment).ceil() - 1.0) * segment + 1.0,
                most: (most / segment).floor() * segment,
            },
        })
    }

    pub fn fits(self, bytes: f64) -> bool {
        (self.least..=self.most).contains(&bytes)
    }

    /// How many parts of this size make the request, if they are too large to fit by chance.
    pub fn count(self, bytes_each: f64) -> Option<u64> {
        self.solve(bytes_each, 1).filter(|_| bytes_each >= 16.0 * (self.most - self.least))
    }

    /// The roundest `n` for which `n.pow(power) * bytes_each` fits.
    pub fn solve(self, bytes_each: f64, power: u8) -> Option<u64> {
        let root = |bytes: f64| if power == 2 { (bytes / bytes_each).sqrt() } else { bytes / bytes_each };
        let (least, most) = (root(self.least).ceil() as u64, root(self.most).floor() as u64);
        (0..16).rev().map(|bits| most >> bits << bits).find(|&n| n >= least.max(1) && bytes_each > 0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(tried: f64) -> Option<Request> {
        Request::new(tried.round() as u64, &Failure::default())
    }

    #[test]
    fn a_printed_size_stands_for_a_range() {
        assert_eq!(request(394.0 * MIB as f64), Some(Request { least: 411_041_793.0, most: 413_138_944.0 }));
        assert_eq!(
            request(25.15 * GIB as f64),
            Some(Request { least: 26_998_734_849.0, most: 27_009_220_608.0 })
        );
    }

    #[test]
    fn the_pools_segment_sizes_say_nothing() {
        assert_eq!([request(2.0 * MIB as f64), request(20.0 * MIB as f64)], [None, None]);
    }

    #[test]
    fn solves_for_one_dimension() {
        let request = request(3.91 * GIB as f64).unwrap();
        assert_eq!(request.solve(128_256.0 * 4.0, 1), Some(8192));
        assert_eq!(request.solve(3.0 * GIB as f64, 1), None);
    }
}
