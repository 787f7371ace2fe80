from support import without_tensorflow


def test_the_keras_helper_works_on_pytorch():
    without_tensorflow("torch", "integrations/keras_elsewhere.py")
