//! The memory map and its content at power-up.

use std::ops::{Range, RangeInclusive};

/// What a device register reads as. Settings and timers take writes, and the rest ignore them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Constant(u32),
    /// What was last written. The bits of `echo` also show one, and two, places higher: that is
    /// where a clock says that it is ready, or in use.
    Setting {
        reset: u32,
        echo: [u32; 2],
    },
    Random,
    CycleCounter,
    SysTick,
    RngStatus,
    RngData,
}

#[derive(Clone, Debug)]
pub struct Region {
    pub start: u32,
    pub words: Vec<u32>,
    pub writable: bool,
}

impl Region {
    /// The index of the word that holds `address`.
    #[inline(always)]
    pub fn index(&self, address: u32) -> Option<usize> {
        let index = address.wrapping_sub(self.start) as usize / 4;
        (index < self.words.len()).then_some(index)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Image {
    pub regions: Vec<Region>,
    pub devices: Vec<(RangeInclusive<u32>, Device)>,
    /// Only loaded bytes can be executed: erased memory would decode as an endless run of moves.
    loaded: Vec<Range<u64>>,
}

impl Image {
    /// Adds zeroed memory, widened to whole words.
    pub fn map(&mut self, start: u32, size: u32, writable: bool) {
        let words = vec![0; (size as usize + start as usize % 4).div_ceil(4)];
        self.regions.push(Region { start: start & !3, words, writable });
    }

    /// Fails with the first address that is not mapped.
    pub fn load(&mut self, start: u32, bytes: &[u8]) -> Result<(), u32> {
        for (offset, &byte) in bytes.iter().enumerate() {
            let address = start.wrapping_add(offset as u32);
            let (region, index) = self.locate(address).ok_or(address)?;
            let (word, shift) = (&mut self.regions[region].words[index], address % 4 * 8);
            *word = *word & !(0xff << shift) | u32::from(byte) << shift;
        }
        self.loaded.push(start.into()..u64::from(start) + bytes.len() as u64);
        Ok(())
    }

    /// The region and the word in it that hold `address`.
    #[inline(always)]
    pub fn locate(&self, address: u32) -> Option<(usize, usize)> {
        let mut regions = self.regions.iter().enumerate();
        regions.find_map(|(number, region)| Some((number, region.index(address)?)))
    }

    /// The first device that covers `address`.
    pub fn device(&self, address: u32) -> Option<Device> {
        self.devices.iter().find(|(range, _)| range.contains(&address)).map(|&(_, device)| device)
    }

    /// A loaded little-endian value of `bytes` bytes.
    pub fn fetch(&self, address: u32, bytes: u32) -> Option<u32> {
        (0..bytes).rev().try_fold(0, |value, offset| {
            let address = address.checked_add(offset)?;
            self.loaded.iter().find(|range| range.contains(&address.into()))?;
            let (region, index) = self.locate(address)?;
            Some(value << 8 | self.regions[region].words[index] >> (address % 4 * 8) & 0xff)
        })
    }

    /// Those of every word with a loaded byte.
    pub fn halfwords(&self) -> impl Iterator<Item = u16> {
        let addresses =
            self.loaded.iter().flat_map(|bytes| (bytes.start & !3..bytes.end).step_by(4));
        let places = addresses.filter_map(|address| self.locate(address as u32));
        let words = places.map(|(region, index)| self.regions[region].words[index]);
        words.flat_map(|word| [word as u16, (word >> 16) as u16])
    }
}
