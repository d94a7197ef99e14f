"""Names what photos show, with a pretrained ImageNet classifier from timm."""

from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps

import pumice
from common import argument_parser


def main() -> None:
    parser = argument_parser(__doc__, "timm/resnet18.a1_in1k")
    parser.add_argument("photos", nargs="+", type=Path)
    arguments = parser.parse_args()

    network = timm.create_model(f"hf_hub:{arguments.model}", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(network)
    preprocess = timm.data.create_transform(**config)
    labels = timm.data.ImageNetInfo(timm.data.infer_imagenet_subset(network))
    example = torch.zeros(1, *config["input_size"])
    model = pumice.compile(network, example, device=arguments.device, precision=arguments.precision)

    for path in arguments.photos:
        try:
            photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        except OSError as error:
            parser.exit(1, f"{error}\n")
        best = model(preprocess(photo).unsqueeze(0))[0].softmax(dim=0).topk(5)
        print(path)
        for probability, index in zip(best.values.tolist(), best.indices.tolist(), strict=True):
            print(f"{probability:7.1%}  {labels.index_to_description(index)}")


if __name__ == "__main__":
    main()
