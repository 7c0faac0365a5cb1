//! From a table's cells to a network's input.

use std::io;

use super::encoding::Encoding;
use super::numbers;
use super::roles::Layout;
use super::{FeatureTable, File};
use crate::error::{invalid, refuse};
use crate::memory::reserved;
use crate::{DType, Error, ErrorKind, LoadOptions, Result, Tensor, cell};

/// How the columns of a [`FeatureTable`] become a network's input, fitted on the training rows.
///
/// | Column | Inputs |
/// | --- | --- |
/// | Numbers | One, with mean 0 and deviation 1 on the training rows. A missing cell gives 0. If training had any, a second input marks them. |
/// | Categories | One for each of the 256 commonest, which is 1 or 0. Missing cells are a category. An unknown one gives all 0, as does one that occurred only once among over 20 cells, unless the column is named in [`LoadOptions::categorical`]. |
///
/// It prints as one line and parses back, so that it can be saved with the weights.
#[derive(Clone, Debug, PartialEq)]
pub struct FeatureEncoder {
    pub(super) layout: Layout,
    /// One for each of the layout's columns.
    pub(super) encodings: Vec<Encoding>,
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

    /// Options that read a later table as the training table was read. A setter overrules them,
    /// except that `categorical` and `ignore_columns` have no effect. For a table without labels, add
    /// [`LabelColumn::Absent`](crate::LabelColumn::Absent).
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
