//! The recipe that turns a picture into a model's input, and its text form.

use std::fmt;
use std::str::FromStr;

use super::style::{self, Centre, Style};
use super::{Picture, ink};
use crate::{Error, ErrorKind, ImageDataset, Result};

/// The most pixels that a picture is resized to: 2,048×2,048.
const MAX_RESIZED_PIXELS: usize = 1 << 22;

/// How a [`Picture`] becomes an image like those that a model was trained on.
///
/// There are two ways. For data like MNIST, the written character is found, whatever the paper, pen
/// and light, and is redrawn with the size, weight and place of the data's own. For anything else
/// the picture is resized, just as those in a folder of classes are.
///
/// It prints as one line and parses back, so that it can be saved with the weights:
///
/// ```
/// use tl_data::Preparation;
///
/// let text = "ink 1x28x28 box=20 stroke=2.4 centre=mass";
/// assert_eq!(Preparation::mnist().to_string(), text);
/// assert_eq!("resize 3x32x32".parse::<Preparation>()?, Preparation::resize([3, 32, 32]));
/// # Ok::<(), tl_data::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preparation {
    image_shape: [usize; 3],
    /// Without one, pictures are only resized.
    style: Option<Style>,
    transposed: bool,
}

impl Preparation {
    /// MNIST's: light strokes on black that fit a box of 20 pixels, centred by mass in 28×28.
    pub fn mnist() -> Self {
        Self {
            style: Some(Style::MNIST),
            ..Self::resize([1, 28, 28])
        }
    }

    /// Stretches a picture to `[channels, height, width]`, grey for one channel and RGB for three.
    pub fn resize(image_shape: [usize; 3]) -> Self {
        Self {
            image_shape,
            style: None,
            transposed: false,
        }
    }

    /// The one that suits a model trained on `set`, measured from its images. `transposed` records
    /// that they were transposed on loading.
    pub fn for_dataset(set: &ImageDataset, transposed: bool) -> Self {
        Self {
            image_shape: set.image_shape(),
            style: Style::of(set),
            transposed,
        }
    }

    /// The channels, height and width of the result.
    pub fn image_shape(&self) -> [usize; 3] {
        self.image_shape
    }

    /// Whether the training data was stored transposed, as EMNIST is, so that more data from the
    /// same source has to be transposed too. Pictures are upright already, and never are.
    pub fn is_transposed(&self) -> bool {
        self.transposed
    }

    /// The image for `picture`, channel by channel and row by row, or `None` if a character was
    /// looked for and the picture is blank.
    ///
    /// It fails if the shape is not one that a picture can have.
    pub fn apply(&self, picture: &Picture) -> Result<Option<Vec<u8>>> {
        check_picture_shape(self.image_shape)?;
        let [channels, height, width] = self.image_shape;
        Ok(match &self.style {
            Some(style) => ink::prepare(&picture.0, style, [width, height])
                .map(|image| image.bytes().collect()),
            None => Some(picture.0.resized([width, height]).image(channels)),
        })
    }

    /// Whether it looks for a character, which `set` doesn't show as light ink on black.
    pub(super) fn would_redraw(&self, set: &ImageDataset) -> bool {
        self.style.is_some() && Style::of(set).is_none()
    }

    fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let method = words.next()?;
        let sides = words.next()?.split('x');
        let sides = sides.map(|side| side.parse().ok().filter(|&side| side > 0));
        let image_shape: [usize; 3] = sides.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let style = match method {
            "ink" => Some(parse_style(&mut words, image_shape)?),
            "resize" => None,
            _ => return None,
        };
        let transposed = match (words.next(), words.next()) {
            (None, _) => false,
            (Some("transposed"), None) => true,
            _ => return None,
        };
        Some(Self {
            image_shape,
            style,
            transposed,
        })
    }
}

pub(super) fn check_picture_shape(shape: [usize; 3]) -> Result<()> {
    let [channels, height, width] = shape;
    let problem = if channels != 1 && channels != 3 {
        "it has 1 channel or 3".to_owned()
    } else if !(1..=MAX_RESIZED_PIXELS).contains(&height.saturating_mul(width)) {
        format!("it has from 1 to {MAX_RESIZED_PIXELS} pixels")
    } else {
        return Ok(());
    };
    Err(Error::new(
        ErrorKind::Shape,
        format_args!("a picture can't become an image of shape {shape:?}: {problem}"),
    ))
}

fn parse_style<'a>(words: &mut impl Iterator<Item = &'a str>, shape: [usize; 3]) -> Option<Style> {
    let mut value_of = |key| words.next()?.strip_prefix(key);
    let box_side: usize = value_of("box=")?.parse().ok()?;
    let stroke: f32 = value_of("stroke=")?.parse().ok()?;
    let centre = match value_of("centre=")? {
        "mass" => Centre::Mass,
        "box" => Centre::Box,
        _ => return None,
    };
    let [channels, height, width] = shape;
    let possible = channels == 1
        && height.max(width) <= style::MAX_SIDE
        && (1..=height.min(width)).contains(&box_side)
        && (0.0..=box_side as f32 / 2.0).contains(&stroke);
    possible.then(|| Style {
        box_side,
        stroke_tenths: (stroke * 10.0).round() as usize,
        centre,
    })
}

impl fmt::Display for Preparation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [channels, height, width] = self.image_shape;
        let method = self.style.map_or("resize", |_| "ink");
        write!(f, "{method} {channels}x{height}x{width}")?;
        if let Some(style) = self.style {
            let (side, stroke) = (style.box_side, style.stroke_tenths as f32 / 10.0);
            let centre = match style.centre {
                Centre::Mass => "mass",
                Centre::Box => "box",
            };
            write!(f, " box={side} stroke={stroke:.1} centre={centre}")?;
        }
        f.write_str(if self.transposed { " transposed" } else { "" })
    }
}

impl FromStr for Preparation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| {
            let start: String = text.chars().take(80).collect();
            Error::new(
                ErrorKind::Format,
                format_args!(
                    "{start:?} is not a preparation that this version knows; \
                     they look like \"resize 3x32x32\" or \"{}\"",
                    Self::mnist()
                ),
            )
        })
    }
}
