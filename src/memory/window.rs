//! What a convolution or a pooling makes of one side of its input.

pub struct Window {
    pub kernel: f64,
    pub stride: f64,
    pub padding: f64,
    pub dilation: f64,
}

impl Window {
    fn overhang(&self) -> f64 {
        self.dilation * (self.kernel - 1.0) + 1.0 - 2.0 * self.padding
    }

    pub fn slid(&self, side: f64) -> f64 {
        ((side - self.overhang()) / self.stride).floor() + 1.0
    }

    /// The same for a transposed convolution.
    pub fn spread(&self, side: f64) -> f64 {
        (side - 1.0) * self.stride + self.overhang()
    }
}
