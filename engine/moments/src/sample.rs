//! The types that traces come in.

/// One value of a trace. A float that is not finite is a sample that the trace does not have.
pub trait Sample: sealed::Sealed + Copy + Default + Into<f64> {
    const INTEGER: bool;
    /// Added to an integer to make it unsigned.
    const OFFSET: u16;
}

/// The vector loads rely on the layout of exactly these types.
mod sealed {
    pub trait Sealed {}
}

macro_rules! samples {
    ($($type:ty: $integer:literal, $offset:literal;)*) => {
        $(impl sealed::Sealed for $type {}
        impl Sample for $type {
            const INTEGER: bool = $integer;
            const OFFSET: u16 = $offset;
        })*
    };
}
samples! {
    i8: true, 0x80;
    u8: true, 0;
    i16: true, 0x8000;
    u16: true, 0;
    f32: false, 0;
    f64: false, 0;
}
