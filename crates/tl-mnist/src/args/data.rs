//! The options that say how to read data.

use clap::Args;
use tl_data::{LabelColumn, LoadOptions};

use super::settings::{Setting, as_switch};
use super::values::{image_shape, names, pixel_range};

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Reading data (as for the loaded weights, or else inferred, unless given)", mut_args = as_switch)]
pub struct DataArgs {
    /// Swap rows and columns, as EMNIST needs
    #[arg(long)]
    pub transpose: Option<bool>,
    /// The size of the images, such as 28x28 or 3x32x32
    #[arg(long, value_name = "CxHxW", value_parser = image_shape)]
    pub image_shape: Option<[usize; 3]>,
    /// The colours of each pixel lie together
    #[arg(long)]
    pub channels_last: Option<bool>,
    /// The values of black and white, such as 0,16
    #[arg(long, value_name = "LOW,HIGH", value_parser = pixel_range, allow_hyphen_values = true)]
    pub pixel_range: Option<[f64; 2]>,
    /// A table's labels: first, last, none, or a column's name
    #[arg(long, value_name = "COLUMN")]
    pub label_column: Option<LabelColumn>,
    /// A table's first row names the columns
    #[arg(long)]
    pub header: Option<bool>,
    /// A table's first column only numbers or names the rows
    #[arg(long)]
    pub index_column: Option<bool>,
    /// A table's columns are features, such as age and income, and not pixels
    #[arg(long)]
    pub tabular: Option<bool>,
    /// Columns of features whose numbers stand for categories
    #[arg(long, value_name = "NAME,...")]
    pub categorical: Option<String>,
    /// Columns of features not to learn from
    #[arg(long, value_name = "NAME,...")]
    pub ignore_columns: Option<String>,
    /// Which of several sets in one folder, such as letters for EMNIST
    #[arg(long, value_name = "NAME")]
    pub subset: Option<String>,
    /// Redraw the character in each picture, for weights that were trained on data like MNIST
    #[arg(long)]
    pub redraw: Option<bool>,
    /// Leave out pictures that can't be read, and count them
    #[arg(long)]
    pub skip_unreadable: Option<bool>,
    #[arg(skip)]
    pub fallback_picture_size: Option<[usize; 2]>,
    // For weights of version 1.
    #[arg(skip)]
    pub legacy_columns: bool,
    #[arg(skip)]
    pub legacy_pictures: bool,
    // For a run that began with a checkpoint of version 1.
    #[arg(skip)]
    pub legacy_splits: bool,
}

impl DataArgs {
    /// `options`, overruled by those that were given.
    pub fn applied_to(&self, mut options: LoadOptions) -> LoadOptions {
        fn set<T>(
            options: LoadOptions,
            value: Option<T>,
            setter: fn(LoadOptions, T) -> LoadOptions,
        ) -> LoadOptions {
            value.into_iter().fold(options, setter)
        }
        options = options
            .legacy_columns(self.legacy_columns)
            .legacy_pictures(self.legacy_pictures)
            .legacy_splits(self.legacy_splits);
        options = set(options, self.transpose, LoadOptions::transpose);
        options = set(options, self.skip_unreadable, LoadOptions::skip_unreadable);
        options = set(options, self.image_shape, LoadOptions::image_shape);
        options = set(options, self.channels_last, LoadOptions::channels_last);
        options = set(options, self.pixel_range, |options, [low, high]| {
            options.pixel_range(low, high)
        });
        options = set(
            options,
            self.label_column.clone(),
            LoadOptions::label_column,
        );
        options = set(options, self.header, LoadOptions::header);
        options = set(options, self.index_column, LoadOptions::index_column);
        options = set(
            options,
            self.fallback_picture_size,
            LoadOptions::fallback_picture_size,
        );
        options = set(
            options,
            self.categorical.as_deref().map(names),
            LoadOptions::categorical,
        );
        options = set(
            options,
            self.ignore_columns.as_deref().map(names),
            LoadOptions::ignore_columns,
        );
        set(options, self.subset.clone(), LoadOptions::subset)
    }

    /// Every option, with its value if it was given.
    pub fn settings(&self) -> [Setting; 13] {
        let switch = Setting::switch;
        [
            switch("transpose", self.transpose),
            Setting::new(
                "image-shape",
                self.image_shape.map(|[c, h, w]| format!("{c}x{h}x{w}")),
            ),
            switch("channels-last", self.channels_last),
            Setting::new(
                "pixel-range",
                self.pixel_range.map(|[low, high]| format!("{low},{high}")),
            ),
            Setting::new("label-column", self.label_column.as_ref()),
            switch("header", self.header),
            switch("index-column", self.index_column),
            switch("tabular", self.tabular),
            Setting::new("categorical", self.categorical.as_ref()),
            Setting::new("ignore-columns", self.ignore_columns.as_ref()),
            Setting::new("subset", self.subset.as_ref()),
            switch("redraw", self.redraw),
            switch("skip-unreadable", self.skip_unreadable),
        ]
    }
}
