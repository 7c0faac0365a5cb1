//! From a table's cells to a network's input.

use std::collections::HashMap;
use std::io;

use super::numbers::{self, canonical, number};
use super::roles::{Layout, is_alike};
use super::{FeatureTable, File};
use crate::error::{invalid, refuse};
use crate::memory::{check_available, reserved};
use crate::{DType, Error, ErrorKind, LoadOptions, Result, Tensor, cell};

/// Of one column. Rarer values count as unknown.
const MAX_CATEGORIES: usize = 256;
/// In a longer table, a column whose values mostly differ is free text, such as names or dates.
const MOST_UNIQUE_CATEGORIES: usize = 20;

/// How the columns of a [`FeatureTable`] become a network's input, fitted on the training rows.
///
/// | Column | Inputs |
/// | --- | --- |
/// | Numbers | One, with mean 0 and deviation 1 on the training rows. A missing cell gives 0. If training had any, a second input marks them. |
/// | Categories | One for each, which is 1 or 0. Missing cells are a category. An unknown one gives all 0. |
///
/// It prints as one line and parses back, so that it can be saved with the weights.
#[derive(Clone, Debug, PartialEq)]
pub struct FeatureEncoder {
    pub(super) layout: Layout,
    /// One for each of the layout's columns.
    pub(super) encodings: Vec<Encoding>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Encoding {
    Number {
        mean: f64,
        deviation: f64,
        marks_missing: bool,
    },
    Categories(Vec<String>),
}

impl FeatureEncoder {
    /// Measures the columns of `train`. Those that are constant or hold free text are left out.
    ///
    /// It fails if no column is left, or if one of numbers also has words.
    pub fn fit(train: &FeatureTable) -> Result<Self> {
        Self::measure(train).map_err(|error| train.file.input.error(error))
    }

    fn measure(train: &FeatureTable) -> io::Result<Self> {
        let File { sheet, roles, .. } = &*train.file;
        let name = |column: usize| sheet.names[column].clone();
        let mut layout = Layout {
            label: roles.label.map(name),
            id: roles.id.map(name).filter(|name| !name.is_empty()),
            width: (!sheet.has_header).then_some(sheet.names.len()),
            columns: Vec::new(),
        };
        let mut encodings = Vec::new();
        for &column in &roles.features {
            let is_asked = roles.categorical.contains(&column);
            let encoding = match !is_asked && numbers::is_numeric(sheet, column)? {
                true => Encoding::of_numbers(train, column)?,
                false => Encoding::of_categories(train, column, is_asked)?,
            };
            layout
                .columns
                .extend(encoding.is_some().then(|| name(column)));
            encodings.extend(encoding);
        }
        if encodings.is_empty() {
            refuse!(
                "it has no column of numbers or categories that varies among the training rows"
            );
        }
        Ok(Self { layout, encodings })
    }

    /// Options that read a later table as the training table was read. Any setter overrules them.
    pub fn load_options(&self) -> LoadOptions {
        let mut options = LoadOptions::new();
        options.header = Some(self.layout.width.is_none());
        options.features = Some(self.layout.clone());
        options
    }

    /// The columns that it takes, in the order of [`values`](Self::values).
    pub fn columns(&self) -> &[String] {
        &self.layout.columns
    }

    /// The categories of one of the [`columns`](Self::columns), or `None` if that holds numbers.
    /// Missing cells have the category `""`.
    pub fn categories(&self, column: usize) -> Option<&[String]> {
        match self.encodings.get(column)? {
            Encoding::Categories(categories) => Some(categories),
            Encoding::Number { .. } => None,
        }
    }

    /// The name of the training table's column of labels, if it had one and a header.
    pub fn label_column(&self) -> Option<&str> {
        self.layout
            .label
            .as_deref()
            .filter(|_| self.layout.width.is_none())
    }

    /// The number of inputs that a row gives.
    pub fn width(&self) -> usize {
        self.inputs().count()
    }

    /// The cells of `table` as an `f64` tensor of `[rows, columns]`, for [`encode`](Self::encode).
    ///
    /// Columns are matched by name. A number is itself, and a category is its place in
    /// [`categories`](Self::categories). A missing number and an unknown category are NaN.
    pub fn values(&self, table: &FeatureTable) -> Result<Tensor> {
        let columns = self
            .locate(table)
            .map_err(|error| table.file.input.error(error))?;
        let mut values = reserved(table.len() * columns.len())?;
        values.resize(table.len() * columns.len(), 0.0);
        for (at, (&column, encoding)) in columns.iter().zip(&self.encodings).enumerate() {
            let slots = values.iter_mut().skip(at).step_by(columns.len());
            for (slot, cell) in slots.zip(table.cells(column)) {
                *slot = encoding.value(cell).unwrap_or(f64::NAN);
            }
        }
        Tensor::from_vec(values, [table.len(), columns.len()])
    }

    /// The network's input, `[rows, width]`, for some rows of [`values`](Self::values) in either
    /// float type. It is made of tensor ops, so it can be compiled or exported with the network.
    pub fn encode(&self, values: &Tensor) -> Result<Tensor> {
        let (shape, dtype, columns) = (values.shape(), values.dtype(), self.encodings.len());
        if !matches!((shape, dtype), (&[_, own], DType::F32 | DType::F64) if own == columns) {
            let message = format_args!(
                "FeatureEncoder::encode: expected f32 or f64 [rows, {columns}], got {dtype} {shape:?}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        // Each input is `(value - offset) * factor + (value == category) + missing`, with one term at work.
        let (sources, terms): (Vec<i64>, Vec<[f64; 4]>) = self.inputs().unzip();
        let width = sources.len();
        let term = |at: usize| {
            Tensor::from_vec(terms.iter().map(|terms| terms[at]).collect(), [width])?
                .to_dtype(dtype)
        };
        let values = values.index_select(1, &Tensor::from_vec(sources, [width])?)?;
        let scaled = values.try_sub(term(0)?)?.try_mul(term(1)?)?;
        let category = term(2)?;
        let matched = values
            .eq(&category)?
            .to_dtype(dtype)?
            .try_mul(category.ge(0.0)?.to_dtype(dtype)?)?;
        values
            .eq(&values)?
            .where_cond(scaled.try_add(matched)?, term(3)?)
    }

    /// For each input, its column, and the offset, factor, category and value if missing.
    fn inputs(&self) -> impl Iterator<Item = (i64, [f64; 4])> {
        const NO_CATEGORY: f64 = -1.0;
        (0..).zip(&self.encodings).flat_map(|(column, encoding)| {
            let terms = match *encoding {
                Encoding::Number {
                    mean,
                    deviation,
                    marks_missing,
                } => {
                    let marker = marks_missing.then_some([0.0, 0.0, NO_CATEGORY, 1.0]);
                    Vec::from_iter(
                        [[mean, 1.0 / deviation, NO_CATEGORY, 0.0]]
                            .into_iter()
                            .chain(marker),
                    )
                }
                Encoding::Categories(ref all) => (0..all.len())
                    .map(|at| [0.0, 0.0, at as f64, 0.0])
                    .collect(),
            };
            terms.into_iter().map(move |terms| (column, terms))
        })
    }

    /// How it reads `table`, a sentence each, for showing to the user: the columns that it takes
    /// and leaves out, and the cells that it has no category or no marker for.
    pub fn notes(&self, table: &FeatureTable) -> Vec<String> {
        super::notes::of(self, table)
    }

    /// Where `table` has each column.
    fn locate(&self, table: &FeatureTable) -> io::Result<Vec<usize>> {
        let sheet = &table.file.sheet;
        let find = |name: &String| {
            let missing = || {
                invalid(format!(
                    "it has no column named {}, as the training data had",
                    cell::excerpt(name.as_bytes())
                ))
            };
            sheet.find(name).ok_or_else(missing)
        };
        let columns: Vec<_> = self.columns().iter().map(find).collect::<io::Result<_>>()?;
        let numeric = (0..columns.len()).filter(|&at| self.categories(at).is_none());
        numbers::check(sheet, &Vec::from_iter(numeric.map(|at| columns[at])))?;
        Ok(columns)
    }
}

impl Encoding {
    fn of_numbers(train: &FeatureTable, column: usize) -> io::Result<Option<Self>> {
        let mut values = reserved(train.len()).map_err(|_| io::ErrorKind::OutOfMemory)?;
        values.extend(train.cells(column).filter_map(number));
        let (count, marks_missing) = (values.len() as f64, values.len() < train.len());
        let Some(&first) = values.first() else {
            return Ok(None);
        };
        if values.iter().all(|&value| value == first) {
            return Ok(marks_missing.then_some(Self::Number {
                mean: first,
                deviation: 1.0,
                marks_missing,
            }));
        }
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let deviation = (squares / count).sqrt();
        if !(deviation as f32).is_normal() {
            let name = &train.file.sheet.names[column];
            refuse!("the numbers in column {name:?} are too large or too small for 32-bit floats");
        }
        Ok(Some(Self::Number {
            mean,
            deviation,
            marks_missing,
        }))
    }

    fn of_categories(
        train: &FeatureTable,
        column: usize,
        is_asked: bool,
    ) -> io::Result<Option<Self>> {
        check_available(train.len().saturating_mul(128))?;
        let mut counts = HashMap::<_, usize>::new();
        for cell in train.cells(column) {
            *counts.entry(canonical(cell)).or_default() += 1;
        }
        let present = train.len() - counts.get("").unwrap_or(&0);
        let is_text = counts.len() > MOST_UNIQUE_CATEGORIES && 2 * counts.len() > present;
        if counts.len() < 2 || is_text && !is_asked {
            return Ok(None);
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by(|(a, of_a), (b, of_b)| of_b.cmp(of_a).then(a.cmp(b)));
        let commonest = counts.into_iter().take(MAX_CATEGORIES);
        let mut categories = Vec::from_iter(commonest.map(|(name, _)| name.into_owned()));
        categories.sort();
        Ok(Some(Self::Categories(categories)))
    }

    pub(super) fn value(&self, cell: &str) -> Option<f64> {
        let Self::Categories(categories) = self else {
            return number(cell);
        };
        let cell = canonical(cell);
        let exact = categories.binary_search_by(|own| (**own).cmp(&cell)).ok();
        // A spreadsheet turns `True` into `TRUE`.
        let at = exact.or_else(|| categories.iter().position(|own| is_alike(own, &cell)));
        at.map(|at| at as f64)
    }
}
