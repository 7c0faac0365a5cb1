//! The models of [`workloads`](crate::workloads), each as a struct with its own `forward`.

use tl_nn::prelude::*;

/// [`workloads::tiny`](crate::workloads::tiny) by hand.
pub fn tiny(rng: &mut Rng) -> Result<impl Layer + use<>> {
    Ok(Tiny {
        fc1: Linear::new(8, 64, rng)?,
        fc2: Linear::new(64, 64, rng)?,
        fc3: Linear::new(64, 4, rng)?,
    })
}

struct Tiny {
    fc1: Linear,
    fc2: Linear,
    fc3: Linear,
}

impl_module!(Tiny { fc1, fc2, fc3 });

impl Layer for Tiny {
    fn forward(&self, x: &Tensor, mode: &mut Mode) -> Result<Tensor> {
        let x = self.fc1.forward(x, mode)?.tanh()?;
        let x = self.fc2.forward(&x, mode)?.tanh()?;
        self.fc3.forward(&x, mode)
    }
}

/// [`workloads::mlp`](crate::workloads::mlp) by hand.
pub fn mlp(dtype: DType, rng: &mut Rng) -> Result<impl Layer + use<>> {
    Perceptron::new(&[784, 128, 10], dtype, rng)
}

/// [`workloads::wide`](crate::workloads::wide) by hand.
pub fn wide(rng: &mut Rng) -> Result<impl Layer + use<>> {
    Perceptron::new(&[784, 1024, 1024, 10], DType::F32, rng)
}

/// Flattens, then applies linear layers with ReLU between them.
struct Perceptron {
    hidden: Vec<Linear>,
    output: Linear,
}

impl_module!(Perceptron { hidden, output });

impl Perceptron {
    fn new(widths: &[usize], dtype: DType, rng: &mut Rng) -> Result<Self> {
        let layers = widths
            .windows(2)
            .map(|pair| Linear::builder(pair[0], pair[1]).dtype(dtype).build(rng));
        let mut hidden = layers.collect::<Result<Vec<_>>>()?;
        let output = hidden.pop().expect("at least two widths");
        Ok(Self { hidden, output })
    }
}

impl Layer for Perceptron {
    fn forward(&self, x: &Tensor, mode: &mut Mode) -> Result<Tensor> {
        let mut x = x.flatten(1)?;
        for layer in &self.hidden {
            x = layer.forward(&x, mode)?.relu()?;
        }
        self.output.forward(&x, mode)
    }
}

/// [`workloads::lenet`](crate::workloads::lenet) by hand.
pub fn lenet(rng: &mut Rng) -> Result<impl Layer + use<>> {
    Ok(ConvNet {
        conv1: Conv2d::builder(1, 6, 5).padding(2).build(rng)?,
        pool1: Some(MaxPool2d::new(2)),
        conv2: Conv2d::new(6, 16, 5, rng)?,
        head: Perceptron::new(&[400, 120, 84, 10], DType::F32, rng)?,
    })
}

/// [`workloads::cnn`](crate::workloads::cnn) by hand.
pub fn cnn(rng: &mut Rng) -> Result<impl Layer + use<>> {
    Ok(ConvNet {
        conv1: Conv2d::new(1, 32, 3, rng)?,
        pool1: None,
        conv2: Conv2d::new(32, 64, 3, rng)?,
        head: Perceptron::new(&[9216, 128, 10], DType::F32, rng)?,
    })
}

struct ConvNet {
    conv1: Conv2d,
    pool1: Option<MaxPool2d>,
    conv2: Conv2d,
    head: Perceptron,
}

impl_module!(ConvNet {
    conv1,
    pool1,
    conv2,
    head
});

impl Layer for ConvNet {
    fn forward(&self, x: &Tensor, mode: &mut Mode) -> Result<Tensor> {
        let mut x = self.conv1.forward(x, mode)?.relu()?;
        if let Some(pool) = &self.pool1 {
            x = pool.forward(&x, mode)?;
        }
        let x = self.conv2.forward(&x, mode)?.relu()?;
        self.head
            .forward(&MaxPool2d::new(2).forward(&x, mode)?, mode)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workloads;

    #[test]
    fn both_styles_are_the_same_net() -> Result<()> {
        let rng = || Rng::new(1);
        let digits = [2, 1, 28, 28];
        let pairs: [(&[usize], Sequential, &dyn Layer); 5] = [
            (&[2, 8], workloads::tiny(&mut rng())?, &tiny(&mut rng())?),
            (
                &digits,
                workloads::mlp(DType::F32, &mut rng())?,
                &mlp(DType::F32, &mut rng())?,
            ),
            (&digits, workloads::wide(&mut rng())?, &wide(&mut rng())?),
            (&digits, workloads::lenet(&mut rng())?, &lenet(&mut rng())?),
            (&digits, workloads::cnn(&mut rng())?, &cnn(&mut rng())?),
        ];
        for (shape, sequential, handwritten) in pairs {
            let x = Tensor::rand(shape, DType::F32, &mut rng())?;
            let gaps = (sequential.predict(&x)? - handwritten.predict(&x)?).to_vec::<f32>()?;
            assert!(gaps.iter().all(|gap| gap.abs() < 1e-5), "{sequential:?}");
        }
        Ok(())
    }
}
