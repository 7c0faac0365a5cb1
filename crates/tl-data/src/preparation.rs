//! The recipe that turns data into a model's input, and its text form.

use std::fmt;
use std::str::FromStr;

use crate::conventions::{Conventions, Scale, too_bright};
use crate::images::{transpose_each, transposed_if};
use crate::picture::Picture;
use crate::picture::style::{self, Centre, Style};
use crate::{Error, ErrorKind, ImageDataset, Result};

/// The most pixels that a picture is resized to: 2,048×2,048.
const MAX_RESIZED_PIXELS: usize = 1 << 22;

/// How data becomes images like those that a model was trained on.
///
/// [`DataSource::preparation`](crate::DataSource::preparation) records how the training data was
/// read, and [`load_options`](Self::load_options) reads more data in that way.
///
/// A [`Picture`] is prepared in one of two ways. For data like MNIST,
/// the written character is found, whatever the paper, pen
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
    pub(crate) style: Option<Style>,
    pub(crate) transposed: bool,
    pub(crate) conventions: Conventions,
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
            conventions: Conventions::default(),
        }
    }

    /// The one that suits a model trained on `set`, measured from its images. `transposed` records
    /// that they were transposed on loading. For a set that was read from files,
    /// [`DataSource::preparation`](crate::DataSource::preparation) records more.
    pub fn for_dataset(set: &ImageDataset, transposed: bool) -> Self {
        Self {
            style: Style::of(set.images()),
            transposed,
            ..Self::resize(set.image_shape())
        }
    }

    /// The same, except that pictures are only resized, as photos should be.
    #[must_use]
    pub fn without_redrawing(mut self) -> Self {
        self.style = None;
        self
    }

    /// The same, except that all data is transposed, pictures included, or that none is.
    #[must_use]
    pub fn transpose(mut self, transpose: bool) -> Self {
        (self.transposed, self.conventions.transposed_pictures) = (transpose, transpose);
        self
    }

    /// The channels, height and width of the result.
    pub fn image_shape(&self) -> [usize; 3] {
        self.image_shape
    }

    /// Whether the training data was stored transposed, as EMNIST is, so that more data from the
    /// same source has to be transposed too. Pictures are transposed only if the training data was
    /// pictures, or after [`transpose`](Self::transpose).
    pub fn is_transposed(&self) -> bool {
        self.transposed
    }

    /// The image for `picture`, channel by channel and row by row, or `None` if a character was
    /// looked for and the picture is blank.
    ///
    /// It fails if the shape is not one that a picture can have, or if the picture is bright and
    /// the training data was left on a small scale of its own, such as 0 to 16.
    pub fn apply(&self, picture: &Picture) -> Result<Option<Vec<u8>>> {
        check_picture_shape(self.image_shape)?;
        let transposes = self.conventions.transposed_pictures;
        let shape @ [_, height, width] = transposed_if(transposes, self.image_shape);
        let picture = picture.with_full_depth(self.conventions.full_16_bit)?;
        let image = match &self.style {
            Some(style) => picture.redrawn(style, [width, height])?,
            None => Some(picture.resized(shape)?),
        };
        let Some(mut image) = image else {
            return Ok(None);
        };
        self.check_brightness(&image)?;
        if transposes {
            transpose_each(&mut image, height, width)?;
        }
        Ok(Some(image))
    }

    /// Pictures run to 255, which a model that was trained on 0 to 16 has never seen.
    pub(crate) fn check_brightness(&self, image: &[u8]) -> Result<()> {
        match too_bright(image).filter(|_| self.conventions.scale == Some(Scale::Dim)) {
            Some(problem) => Err(Error::new(ErrorKind::Format, problem)),
            None => Ok(()),
        }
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
        let mut words = words.peekable();
        Some(Self {
            image_shape,
            style,
            transposed: words.next_if_eq(&"transposed").is_some(),
            conventions: Conventions::parse(words)?,
        })
    }
}

pub(crate) fn check_picture_shape(shape: [usize; 3]) -> Result<()> {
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
        f.write_str(if self.transposed { " transposed" } else { "" })?;
        self.conventions.fmt(f)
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
