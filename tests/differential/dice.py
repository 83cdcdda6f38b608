"""The random choices of one case."""

import math
import random


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def one(self, *choices):
        return self.choice(choices)

    def some(self, probability=0.5, /, **fields):
        """Some of the fields. Where a value is a tuple, one of its items."""
        kept = {name: value for name, value in fields.items() if self.chance(probability)}
        return {name: self.choice(v) if isinstance(v, tuple) else v for name, v in kept.items()}

    def axis(self, shape):
        return self.randrange(-len(shape), len(shape)) if shape else 0

    def shape(self):
        rank = self.one(0, 1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 5)
        if rank == 4 and self.chance(0.3):  # large enough for the tuned kernels
            return [self.one(1, 2), self.one(3, 8, 16, 17), self.randint(4, 9), self.randint(4, 9)]
        return [self.one(1, 1, 2, 2, 3, 4, 5, 6) for _ in range(rank)]

    def reshaped(self, shape):
        """Mostly the shape itself, and sometimes another with as many elements."""
        count = math.prod(shape)
        others = [count], [*shape, 1], [1, *shape], [*shape[:1], math.prod(shape[1:])], shape[::-1]
        return self.choice(others) if self.chance(0.25) else shape

    def numbers(self, shape):
        """Now and then whole numbers, for ties and exact zeros, or large ones."""
        digits, limit = self.choices([(5, 2), (0, 2), (3, 100)], (15, 4, 1))[0]
        return [round(self.uniform(-limit, limit), digits) for _ in range(math.prod(shape))]
