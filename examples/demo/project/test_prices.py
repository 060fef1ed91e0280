import unittest

from prices import discounted


class Discounts(unittest.TestCase):
    def test_a_quarter_off(self):
        self.assertEqual(discounted(80, 25), 60)
