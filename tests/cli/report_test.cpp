// The pages about a run, their figures, and what they say for a paper.

#include <fmt/core.h>
#include <png.h>

#include <cereal/external/base64.hpp>
#include <filesystem>
#include <numeric>
#include <sstream>

#include "src/report/page.hpp"
#include "src/report/surface.hpp"
#include "tests/support/small_job.hpp"
#include "verglas/base/process.hpp"
#include "verglas/base/random.hpp"
#include "verglas/fourier/maps.hpp"
#include "verglas/io/mrc.hpp"

namespace verglas::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

/// The numbers that stand so many cells from the end of each row of a CSV file.
std::vector<double> csv_column(const std::string& path, int from_end) {
  std::vector<double> values;
  std::istringstream lines(io::read_file(path));
  std::string line;
  for (std::getline(lines, line); std::getline(lines, line);) {
    for (int i = 0; i < from_end; ++i) line.erase(line.rfind(','));
    values.push_back(std::stod(line.substr(line.rfind(',') + 1)));
  }
  return values;
}

/// Where the red pixels of each picture lie on average, from its centre: right, and up.
std::vector<std::array<double, 2>> red_spots(const std::string& svg) {
  std::vector<std::array<double, 2>> spots;
  for (std::size_t at = svg.find("base64,"); spots.size() < 3; at = svg.find("base64,", at + 1)) {
    const std::string file = cereal::base64::decode(svg.substr(at + 7, svg.find('"', at) - at - 7));
    png_image image{};
    image.version = PNG_IMAGE_VERSION;
    EXPECT_NE(png_image_begin_read_from_memory(&image, file.data(), file.size()), 0);
    const Index side = image.width;
    std::vector<png_byte> bytes(3 * side * side);
    EXPECT_NE(png_image_finish_read(&image, nullptr, bytes.data(), 0, nullptr), 0);
    std::array<Index, 3> sums{};
    for (Index i = 0; i < side * side; ++i) {
      if (bytes[3 * i] > 2 * bytes[3 * i + 1] + 20)
        sums = {sums[0] + i % side - side / 2, sums[1] + side / 2 - i / side, sums[2] + side};
    }
    spots.push_back({static_cast<double>(sums[0]) / static_cast<double>(sums[2]),
                     static_cast<double>(sums[1]) / static_cast<double>(sums[2])});
  }
  return spots;
}

TEST(Figures, ASurfaceIsNoMirrorImageAndHidesWhatLiesBehind) {
  // A red ball at +x, -y and +z, with a blue one behind it from each viewpoint, and one opposite.
  Volume map = Volume::zeros(48, 2);
  Volume colours = map;
  for (const fourier::Offset& at :
       {fourier::Offset{12, -12, 12}, {-12, -12, 12}, {12, 12, 12}, {12, -12, -12}, {-12, 12, -12}})
    std::ranges::transform(map.voxels,
                           fourier::shifted(fourier::spherical_mask(48, 2, 5, 3), at).voxels,
                           map.voxels.begin(), std::plus());
  colours.for_each_voxel(
      [](float& voxel, int x, int y, int z) { voxel = x > 0 && y < 0 && z > 0 ? 9 : 3; });
  const auto spots = red_spots(report::draw_surface({"s", "S"}, map, &colours).svg);
  // In a right-handed frame: from +x, y points right; from -y and from +z, x does.
  const std::array<std::array<double, 2>, 3> sides{{{-1, 1}, {1, 1}, {1, -1}}};
  for (int view = 0; view < 3; ++view) {
    for (int i = 0; i < 2; ++i) EXPECT_NEAR(spots[view][i], 0.29 * sides[view][i], 0.04) << view;
  }
}

TEST(Figures, TextStaysTextInEveryFormat) {
  const Scratch scratch;
  const std::string text = "=HYPERLINK(\"a,b\")</text><script>&";
  report::Page page(text, text);
  page.warning(text);
  page.add(report::draw_table({"table", text, text}, {text, "B"}, {{text, "-1.5"}}));
  page.add(draw(report::Gallery{{"panels", text}, {report::grey_panel({1, 1, {0}}, 1, text)}}));
  page.write("page.html");
  EXPECT_THAT(io::read_file("page.html") + io::read_file("page_panels.svg"),
              Not(HasSubstr("<script")));
  EXPECT_THAT(io::read_file("page_table.csv"),
              HasSubstr("\n\"'=HYPERLINK(\"\"a,b\"\")</text><script>&\",-1.5\n"));
}

class Report : public ::testing::Test, protected SmallJob {
 protected:
  /// What Chromium makes of the page at a width.
  static std::string inspect(const std::string& page, int width) {
    std::filesystem::copy_file(page, "page.html",
                               std::filesystem::copy_options::overwrite_existing);
    constexpr const char* kFrame = R"html(<iframe src="page.html" width="{}" onload="
      const page = this.contentDocument, pictures = [...page.querySelectorAll('image')];
      document.title = JSON.stringify([page.documentElement.scrollWidth <= this.width,
        page.scripts.length, page.querySelectorAll('b').length,
        pictures.filter(p => !p.href.baseVal.startsWith('data:image/png')).length,
        pictures.length, page.querySelectorAll('figure').length, encodeURIComponent(page.title)])
      "></iframe>)html";
    write_text("frame.html", fmt::format(kFrame, width));
    const std::string dom = must(shell("HOME=$PWD chromium --headless --no-sandbox --disable-gpu "
                                       "--allow-file-access-from-files "
                                       "--disable-background-networking --dump-dom frame.html"))
                                .out;
    return dom.substr(dom.find("<title>") + 7, dom.find("</title>") - dom.find("<title>") - 7);
  }
};

TEST_F(Report, FitsPhonesAndDesktopsAndKeepsNamesAsText) {
  if (!has_program("chromium")) GTEST_SKIP() << "Chromium is not installed";
  const std::string root = "<b>&\"a'";
  must(refine("--auto_ignore_angles --particle_weights --o " + shell_word(root)));
  must(classify("--K 2 --iter 2 --o three"));
  must(verglas(
      "refine --i particles.star --ctf --zero_mask --K 5 --iter 2 --random_seed 1 --o two"));
  // Whether it fits; scripts, injected elements and outside pictures; then pictures, figures and
  // title.
  for (const int width : {360, 1280}) {
    EXPECT_EQ(inspect(root + "_report.html", width), R"([true,0,0,0,11,11,"%3Cb%3E%26%22a'"])");
    EXPECT_EQ(inspect("three_report.html", width), R"([true,0,0,0,17,11,"three"])");
    EXPECT_EQ(inspect("two_report.html", width), R"([true,0,0,0,5,8,"two"])");
  }
}

TEST_F(Report, WarnsOfPreferredViewsNyquistAndAMaskThatInflates) {
  must(refine("--o run --auto_ignore_angles"));
  EXPECT_THAT(io::read_file("run_report.html"), HasSubstr("at the limit of these pixels"));
  EXPECT_THAT(io::read_file("run_report.html"), ::testing::Not(HasSubstr("preferred orientation")));

  rewrite_column("run_data.star", "rlnAngleTilt",
                 [](Index row, const std::string&) { return std::to_string(row % 20); });
  // Halves that share their low resolutions and nothing else, under a mask with a sharp edge.
  Random random{1};
  for (const char* name : {"run_half1_class001_unfil.mrc", "run_half2_class001_unfil.mrc"}) {
    Volume half = fourier::low_pass(io::read_volume("truth.mrc"), 50);
    const double noise = 0.03 * std::ranges::max(half.voxels);
    for (float& voxel : half.voxels) voxel += static_cast<float>(noise * random.normal());
    io::write_volume(name, half);
  }
  Volume mask = io::read_volume("truth.mrc");
  const float contour = std::ranges::max(mask.voxels) / 4;
  for (float& voxel : mask.voxels) voxel = voxel > contour ? 1 : 0;
  io::write_volume("tight.mrc", mask);
  must(verglas("report run --mask tight.mrc --o page.html"));
  EXPECT_THAT(io::read_file("page.html"), HasSubstr("preferred orientation"));
  EXPECT_THAT(io::read_file("page.html"), HasSubstr("The mask inflates the FSC"));
}

TEST_F(Report, IsMadeForARunOfRelions) {
  VERGLAS_NEEDS_RELION();
  must(shell(std::string("relion_refine --o ./theirs") + kCommon +
             " --i truth.star --K 2 --iter 2 --skip_align"));
  must(verglas("report theirs"));
  EXPECT_THAT(io::read_file("theirs_report.html"),
              ::testing::AllOf(HasSubstr("3D classification"), HasSubstr("Class sizes")));
}

TEST_F(Report, ItsFiguresTableAndMethodsHoldTheNumbersOfTheRun) {
  io::write_volume("mask.mrc", fourier::spherical_mask(32, 6.25, 10, 4));
  const std::string log =
      must(refine("--o 'a run' --auto_ignore_angles --local_filter --solvent_mask mask.mrc")).out;
  EXPECT_THAT(io::read_file("a run_report.html"), HasSubstr("Resolution under the mask"));
  EXPECT_THAT(io::read_file("a run_report_methods.txt"),
              AllOf(HasSubstr("240 particle images"), HasSubstr("filtered to 30 Å"),
                    HasSubstr("local signal-to-noise"), HasSubstr("Nat. Methods 9, 853"),
                    Not(HasSubstr("weighted")), Not(HasSubstr("B factor"))));
  // The log ends with a command that runs.
  must(verglas(log.substr(log.rfind("verglas ") + 8, log.size() - log.rfind("verglas ") - 9)));
  EXPECT_TRUE(std::filesystem::exists("a run_post_guinier.svg"));

  const std::string halves = "postprocess --i 'a run_half1_class001_unfil.mrc' --mask mask.mrc ";
  must(verglas(halves + "--auto_bfac --autob_lowres 40 --o post"));
  must(verglas(halves + "--locres --locres_sampling 40 --o local"));
  must(verglas("report 'a run' --post post.star --locres local_locres.mrc --o all.html"));
  const auto general = [](const char* label) {
    return column_in("post.star", "general", label)[0];
  };
  EXPECT_THAT(
      io::read_file("all_table1.csv"),
      AllOf(HasSubstr("(kV)\",300\n"), HasSubstr("percentile"),
            HasSubstr(fmt::format(" masked (Å)\",{:.2f}\n", general("rlnFinalResolution"))),
            HasSubstr(fmt::format("(Å²)\",{:.0f}\n", general("rlnBfactorUsedForSharpening")))));
  EXPECT_LT(relative_error(csv_column("all_fsc.csv", 3),
                           column_in("post.star", "fsc", "rlnFourierShellCorrelationCorrected")),
            1e-6);
  if (has_program("python3"))
    must(
        shell("python3 -c 'import sys, xml.dom.minidom as x; [x.parse(p) for p in sys.argv[1:]]' "
              "*.svg"));

  // Scripts take a job's outputs for plain files.
  must(shell("rm 'a run_post'*"));

  must(refine("--o other --auto_ignore_angles"));
  EXPECT_THAT(verglas("report other --post post.star").err,
              HasSubstr("is not the result of other"));
}

TEST_F(Report, CountsTheParticlesOfEachClass) {
  must(verglas(
      "refine --i particles.star --ctf --zero_mask --K 4 --iter 3 --random_seed 1 --o two"));
  const std::vector<double> classes =
      column_in("two_it003_data.star", "particles", "rlnClassNumber");
  const std::vector<double> numbers = csv_column("two_report_classes.csv", 3);
  const std::vector<double> counts = csv_column("two_report_classes.csv", 2);
  for (std::size_t i = 0; i < counts.size(); ++i)
    EXPECT_EQ(counts[i], std::ranges::count(classes, numbers[i]));
  EXPECT_EQ(std::reduce(counts.begin(), counts.end()), 240);
}

TEST_F(Report, TheGuinierFitIsRelions) {
  VERGLAS_NEEDS_RELION();
  must(refine("--o run --auto_ignore_angles"));
  io::write_volume("mask.mrc", fourier::spherical_mask(32, 6.25, 10, 4));
  const std::string flags =
      " --i run_half1_class001_unfil.mrc --mask mask.mrc --angpix 6.25 --auto_bfac --autob_lowres "
      "40 --o ";
  must(verglas("postprocess" + flags + "ours"));
  must(shell("relion_postprocess" + flags + "./theirs"));
  EXPECT_NEAR(column_in("ours.star", "general", "rlnCorrelationFitGuinierPlot")[0],
              column_in("theirs.star", "general", "rlnCorrelationFitGuinierPlot")[0], 1e-3);
  must(verglas("report run --post theirs.star"));
  EXPECT_THAT(io::read_file("run_report.html"), HasSubstr("whose fit has r² = 0."));
}

}  // namespace
}  // namespace verglas::testing
