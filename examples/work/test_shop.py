import unittest

from shop import total


class Total(unittest.TestCase):
    def test_two_items(self):
        self.assertEqual(total(10, 2), 20)
