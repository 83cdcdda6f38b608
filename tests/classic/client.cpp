// A program in the manner of those that embed BVLC Caffe, with which it compiles too. It prints
// what it finds, a name and then numbers or words on each line.
#include <boost/pointer_cast.hpp>
#include <caffe/caffe.hpp>
#include <caffe/layers/memory_data_layer.hpp>
#include <opencv2/core/core.hpp>
#include <thread>

using namespace caffe;  // NOLINT(google-build-using-namespace)

DEFINE_string(weights, "", "a caffemodel");

namespace {

template <typename Values>
void print(const string& name, const Values& values) {
  std::cout << name << ':';
  for (const auto& value : values) std::cout << ' ' << value;
  std::cout << '\n';
}

void print(const string& name, const Blob<float>& blob) {
  print(name + " shape", blob.shape());
  print(name, vector<float>(blob.cpu_data(), blob.cpu_data() + blob.count()));
}

void fill(float* values, int count, int seed) {
  for (int i = 0; i < count; ++i) values[i] = static_cast<float>((i * 7 + seed) % 11) - 5;
}

void run_with_inputs(const string& model) {
  const shared_ptr<Net<float>> net(new Net<float>(model, TEST));
  net->CopyTrainedLayersFrom(FLAGS_weights);
  CHECK_EQ(net->num_inputs(), 1);
  CHECK(net->has_blob("conv") && !net->has_blob("cnov") && !net->blob_by_name("cnov"));
  print("blobs", net->blob_names());
  print("layers", net->layer_names());

  Blob<float>* input = net->input_blobs()[0];
  input->Reshape(2, input->channels(), 6, 7);
  net->Reshape();
  print("planned", net->blob_by_name("conv")->shape());
  // Programs wrap the input in images once, and keep the pointers.
  cv::Mat wrapped(1, input->count(), CV_32F, input->mutable_cpu_data());
  fill(wrapped.ptr<float>(), input->count(), 0);
  net->Forward();
  fill(wrapped.ptr<float>(), input->count(), 1);  // too late for this pass
  net->Reshape();
  for (int i = 0; i < net->num_outputs(); ++i)
    print("output " + std::to_string(i), *net->output_blobs()[i]);
  const shared_ptr<Blob<float>> conv = net->blob_by_name("conv");
  std::thread other([&] { conv->cpu_data(); });
  print("conv", *conv);
  other.join();

  const float* held = conv->cpu_data();
  net->layer_by_name("conv")->blobs()[1]->mutable_cpu_data()[0] += 3;
  net->Forward();
  print("held", vector<float>{held[conv->offset(1, 0, 2, 3)], conv->data_at(1, 0, 2, 3)});
  for (const string& name : net->blob_names()) print("edited " + name, *net->blob_by_name(name));

  NetParameter stored;
  net->ToProto(&stored);
  for (const string& way : vector<string>{"shared", "assigned", "copied"}) {
    Net<float> twin(model, TEST);
    if (way == "shared") twin.ShareTrainedLayersWith(net.get());
    if (way == "copied") twin.CopyTrainedLayersFrom(stored);
    for (std::size_t i = 0; way == "assigned" && i < twin.layers().size(); ++i)
      twin.layers()[i]->blobs() = net->layers()[i]->blobs();
    twin.input_blobs()[0]->ReshapeLike(*input);
    caffe_copy(input->count(), input->cpu_data(), twin.input_blobs()[0]->mutable_cpu_data());
    twin.ForwardFrom(1);
    print(way, *twin.output_blobs().back());
  }
}

void run_from_memory(const string& model) {
  NetParameter settings;
  ReadProtoFromTextFileOrDie(model, &settings);
  Net<float> net(settings);
  const auto source = boost::dynamic_pointer_cast<MemoryDataLayer<float>>(net.layers()[0]);
  vector<float> samples(std::size_t{4} * source->channels() * source->height() * source->width());
  vector<float> labels{3, 1, 4, 1};
  fill(samples.data(), static_cast<int>(samples.size()), 2);
  source->Reset(samples.data(), labels.data(), 4);
  net.Forward();
  labels[3] = 5;
  net.Forward();
  print("labels", *net.blob_by_name("label"));
  print("samples", *net.blob_by_name("data"));

  cv::Mat image(source->height() + 2, source->width() + 2, CV_8UC3);
  for (int i = 0; i < 3 * image.rows * image.cols; ++i) image.data[i] = static_cast<uchar>(i);
  source->set_batch_size(1);
  source->AddMatVector({image}, {9});
  net.Forward();
  print("image", *net.blob_by_name("data"));
#ifdef CAFFE_READS_IMAGES
  Datum datum;
  CVMatToDatum(image, &datum);
  source->AddDatumVector({datum});
  net.Forward();
  print("datum", *net.blob_by_name("data"));
#endif
}

}  // namespace

int main(int argc, char** argv) {
  GlobalInit(&argc, &argv);
  CHECK_EQ(argc, 4) << "usage: -weights FILE DEPLOY MEMORY_NET MEAN";
  Caffe::set_mode(Caffe::CPU);
  try {
    run_with_inputs(argv[1]);
    run_from_memory(argv[2]);
    BlobProto stored;
    ReadProtoFromBinaryFileOrDie(argv[3], &stored);
    Blob<float> mean;
    mean.FromProto(stored);
    print("mean", mean);
  } catch (const std::exception& error) {
    std::cout << "error: " << error.what() << '\n';
    return 1;
  }
}
