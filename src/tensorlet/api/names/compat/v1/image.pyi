from tensorlet.api.image.augmentation import random_brightness as random_brightness
from tensorlet.api.image.augmentation import random_contrast as random_contrast
from tensorlet.api.image.augmentation import random_crop as random_crop
from tensorlet.api.image.augmentation import random_flip_left_right as random_flip_left_right
from tensorlet.api.image.augmentation import random_flip_up_down as random_flip_up_down
from tensorlet.api.image.augmentation import random_hue as random_hue
from tensorlet.api.image.augmentation import random_jpeg_quality as random_jpeg_quality
from tensorlet.api.image.augmentation import random_saturation as random_saturation
from tensorlet.api.image.augmentation import legacy_sample_distorted_bounding_box as _sample_distorted_bounding_box
from tensorlet.api.image.boxes import combined_non_max_suppression as combined_non_max_suppression
from tensorlet.api.image.boxes import legacy_draw_bounding_boxes as _draw_bounding_boxes
from tensorlet.api.image.boxes import non_max_suppression as non_max_suppression
from tensorlet.api.image.boxes import non_max_suppression_overlaps as non_max_suppression_overlaps
from tensorlet.api.image.boxes import non_max_suppression_padded as non_max_suppression_padded
from tensorlet.api.image.boxes import non_max_suppression_with_scores as non_max_suppression_with_scores
from tensorlet.api.image.codecs import decode_and_crop_jpeg as decode_and_crop_jpeg
from tensorlet.api.image.codecs import decode_bmp as decode_bmp
from tensorlet.api.image.codecs import decode_gif as decode_gif
from tensorlet.api.image.codecs import decode_image as decode_image
from tensorlet.api.image.codecs import decode_jpeg as decode_jpeg
from tensorlet.api.image.codecs import decode_png as decode_png
from tensorlet.api.image.codecs import decode_webp as decode_webp
from tensorlet.api.image.codecs import encode_jpeg as encode_jpeg
from tensorlet.api.image.codecs import encode_png as encode_png
from tensorlet.api.image.codecs import extract_jpeg_shape as extract_jpeg_shape
from tensorlet.api.image.codecs import is_jpeg as is_jpeg
from tensorlet.api.image.colour import adjust_brightness as adjust_brightness
from tensorlet.api.image.colour import adjust_contrast as adjust_contrast
from tensorlet.api.image.colour import adjust_gamma as adjust_gamma
from tensorlet.api.image.colour import adjust_hue as adjust_hue
from tensorlet.api.image.colour import adjust_jpeg_quality as adjust_jpeg_quality
from tensorlet.api.image.colour import adjust_saturation as adjust_saturation
from tensorlet.api.image.colour import convert_image_dtype as convert_image_dtype
from tensorlet.api.image.colour import grayscale_to_rgb as grayscale_to_rgb
from tensorlet.api.image.colour import hsv_to_rgb as hsv_to_rgb
from tensorlet.api.image.colour import per_image_standardization as per_image_standardization
from tensorlet.api.image.colour import rgb_to_grayscale as rgb_to_grayscale
from tensorlet.api.image.colour import rgb_to_hsv as rgb_to_hsv
from tensorlet.api.image.colour import rgb_to_yiq as rgb_to_yiq
from tensorlet.api.image.colour import rgb_to_yuv as rgb_to_yuv
from tensorlet.api.image.colour import yiq_to_rgb as yiq_to_rgb
from tensorlet.api.image.colour import yuv_to_rgb as yuv_to_rgb
from tensorlet.api.image.geometry import LegacyResizeMethod as _ResizeMethod
from tensorlet.api.image.geometry import central_crop as central_crop
from tensorlet.api.image.geometry import legacy_crop_and_resize as _crop_and_resize
from tensorlet.api.image.geometry import crop_to_bounding_box as crop_to_bounding_box
from tensorlet.api.image.geometry import legacy_extract_glimpse as _extract_glimpse
from tensorlet.api.image.geometry import extract_image_patches as extract_image_patches
from tensorlet.api.image.geometry import extract_patches as extract_patches
from tensorlet.api.image.geometry import flip_left_right as flip_left_right
from tensorlet.api.image.geometry import flip_up_down as flip_up_down
from tensorlet.api.image.geometry import pad_to_bounding_box as pad_to_bounding_box
from tensorlet.api.image.geometry import legacy_resize as _resize
from tensorlet.api.image.geometry import resize_area as resize_area
from tensorlet.api.image.geometry import resize_bicubic as resize_bicubic
from tensorlet.api.image.geometry import resize_bilinear as resize_bilinear
from tensorlet.api.image.geometry import resize_with_crop_or_pad as _resize_image_with_crop_or_pad
from tensorlet.api.image.geometry import resize_image_with_pad as resize_image_with_pad
from tensorlet.api.image.geometry import legacy_resize as _resize_images
from tensorlet.api.image.geometry import resize_nearest_neighbor as resize_nearest_neighbor
from tensorlet.api.image.geometry import resize_with_crop_or_pad as resize_with_crop_or_pad
from tensorlet.api.image.geometry import rot90 as rot90
from tensorlet.api.image.geometry import transpose as transpose
from tensorlet.api.image.geometry import transpose as _transpose_image
from tensorlet.api.image.measures import image_gradients as image_gradients
from tensorlet.api.image.measures import psnr as psnr
from tensorlet.api.image.measures import sobel_edges as sobel_edges
from tensorlet.api.image.measures import ssim as ssim
from tensorlet.api.image.measures import ssim_multiscale as ssim_multiscale
from tensorlet.api.image.measures import total_variation as total_variation

sample_distorted_bounding_box = _sample_distorted_bounding_box
draw_bounding_boxes = _draw_bounding_boxes
ResizeMethod = _ResizeMethod
crop_and_resize = _crop_and_resize
extract_glimpse = _extract_glimpse
resize = _resize
resize_image_with_crop_or_pad = _resize_image_with_crop_or_pad
resize_images = _resize_images
transpose_image = _transpose_image
